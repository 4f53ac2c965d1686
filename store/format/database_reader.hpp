// Reads a sealed database, as database_writer.hpp wrote it, back into a `Segment`. A reader loads
// the small index at once and the blobs on demand, so opening a large experiment reads little. A
// damaged row costs only that row.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "store/format/checked_table.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

/// Is given the ids of some attempts, and returns those whose records are wanted.
using ChooseAttempts =
    std::function<std::set<std::string, std::less<>>(const std::vector<std::string_view>&)>;

/// Keeps one file open, and checks every row that it reads. It is for one thread at a time.
class DatabaseReader {
 public:
  /// Throws `damaged` if nothing of the file can be read, or `newer_format`.
  explicit DatabaseReader(Path file);
  DatabaseReader(const DatabaseReader&) = delete;
  DatabaseReader& operator=(const DatabaseReader&) = delete;

  /// Reads everything but the blobs and the chunks' statistics, of all attempts or of those that
  /// `choose` returns. A damaged row is left out, and named in `Segment::damage`. Before version 3,
  /// every event was a row, and those of an `EventGroup` are packed here.
  Segment read_index(const ChooseAttempts& choose = {});
  /// Returns a blob, which is valid until the next call. Throws `damaged`.
  std::string_view blob(std::int64_t id);
  /// Returns the statistics of each name's values in a frame of `read_index`. Throws `damaged`.
  std::vector<ChunkStats> chunk_stats(const Frame& frame);
  /// Reads everything, and checks the file against the hash in its name. Any damage throws
  /// `damaged`.
  Segment read_whole();

 private:
  /// Counts a table's rows, for when the `seal` row that records the count is damaged.
  std::int64_t guess_row_count(std::string_view table);

  Path file_;
  sqlite::Connection connection_;
  TableReader blobs_;
  std::optional<TableReader> chunks_;
};

}  // namespace waypost::store
