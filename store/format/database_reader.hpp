#pragma once

#include <optional>

#include "store/format/checked_table.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

/// Reads one sealed database, checking every row that it touches.
class DatabaseReader {
 public:
  /// Throws `damaged` if nothing of the file can be read, or `newer_format`.
  explicit DatabaseReader(Path file);
  DatabaseReader(const DatabaseReader&) = delete;
  DatabaseReader& operator=(const DatabaseReader&) = delete;

  /// Everything but the blobs and extremes. A damaged row is named and left out.
  Segment read_index();
  /// Lasts until the next call. Throws `damaged`.
  std::string_view blob(std::int64_t id);
  /// Of the frame's values of one name. Throws `damaged`.
  ChunkStats extremes(const Frame& frame, std::size_t name_index);
  /// Everything, or throws `damaged`. This also checks the file against the hash in its name.
  Segment read_whole();

 private:
  void check_whole_file() const;
  /// For when the row that says how many there are is damaged.
  std::int64_t guess_row_count(std::string_view table);

  Path file_;
  sqlite::Connection connection_;
  TableReader blobs_;
  std::optional<TableReader> chunks_;
};

}  // namespace waypost::store
