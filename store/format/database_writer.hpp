// Writes a `Segment` as a sealed database: a SQLite file that never changes, so that readers on any
// host need no locks. The tables are defined in database_writer.cpp, read in database_reader.cpp,
// and described in docs/internals/store-format.md.
#pragma once

#include <optional>
#include <string_view>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/format/checked_table.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

/// Builds one database in memory.
class DatabaseWriter {
 public:
  DatabaseWriter() = default;
  DatabaseWriter(const DatabaseWriter&) = delete;
  DatabaseWriter& operator=(const DatabaseWriter&) = delete;

  /// May store the new blobs of a segment that is still growing, and empty them, so that they are
  /// not in memory twice. It is quick if there are none.
  void take_blobs(std::vector<std::string>& blobs);
  /// Publishes the segment in `folder` as `<owner>.<content hash>.sqlite`, and returns that name.
  /// The file appears whole or not at all, and is durable on return. The segment must hold the
  /// blobs that were not taken. The same calls give the same file, so a repeat is harmless. Call it
  /// once.
  ///
  /// The file is of the first version, with a row for each event, if its events fit that version
  /// and the frequent ones take at most `row_bytes_max` as rows.
  std::string publish(const Segment& segment, const Path& folder, std::string_view owner,
                      std::size_t row_bytes_max = 32 * kibibyte);

 private:
  /// Adds the blobs that the database lacks, and first creates it for this much content.
  void add_blobs(const std::vector<std::string>& blobs, std::size_t bytes);

  std::optional<sqlite::Connection> database_;
  std::optional<TableWriter> blobs_;
  /// How many blobs `take_blobs` has been offered, and their size.
  std::size_t offered_ = 0;
  std::size_t offered_bytes_ = 0;
};

}  // namespace waypost::store
