#pragma once

#include <string_view>

#include "store/base/files.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

/// Builds a sealed database in memory, publishes it durably as `<owner>.<content hash>.sqlite`
/// in `folder`, and returns that name. The segment must hold its blobs.
std::string publish_database(const Segment& segment, const Path& folder, std::string_view owner);

}  // namespace waypost::store
