// Writes a `Segment` as a sealed database: a SQLite file that never changes, so that readers on any
// host need no locks. The tables are defined in database_writer.cpp, read in database_reader.cpp,
// and described in docs/internals/store-format.md.
#pragma once

#include <string_view>

#include "store/base/files.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

/// Builds the database in memory, publishes it in `folder` as `<owner>.<content hash>.sqlite`, and
/// returns that name. The file appears whole or not at all, and is durable on return. The segment
/// must hold its blobs. The same segment gives the same file, so a repeat is harmless.
std::string publish_database(const Segment& segment, const Path& folder, std::string_view owner);

}  // namespace waypost::store
