// SQLite tables whose rows carry checksums, since SQLite itself does not notice a flipped bit. Rows
// are numbered from 1, and each ends with a checksum of its table's name, its id and its cells.
// database_writer.hpp and database_reader.hpp build the sealed databases from these.
#pragma once

#include <string>
#include <vector>

#include "store/base/sqlite.hpp"

namespace waypost::store {

/// Appends rows to an empty table. The connection must outlive the writer.
class TableWriter {
 public:
  /// `width` counts the columns between the id and the checksum.
  TableWriter(const sqlite::Connection& connection, std::string table, int width);
  /// Appends a row of `width` cells, and returns its id.
  std::int64_t add(std::initializer_list<sqlite::Cell> cells);
  [[nodiscard]] std::int64_t row_count() const { return row_count_; }

 private:
  std::string table_;
  sqlite::Statement insert_;
  std::int64_t row_count_ = 0;
};

/// A verified row. Each call reads the next cell, starting after the id, and throws `damaged` past
/// the last. The row's text and blobs are valid until the table's next `get`.
class CheckedRow {
 public:
  explicit CheckedRow(std::vector<sqlite::Cell> cells) : cells_(std::move(cells)) {}
  /// NULL reads as 0, as NaN, or as no bytes.
  std::int64_t integer();
  double real();
  std::string_view bytes();
  /// Whether a cell is left before the checksum. Older files have fewer.
  [[nodiscard]] bool has_next() const { return next_ + 1 < cells_.size(); }

 private:
  const sqlite::Cell& next();

  std::vector<sqlite::Cell> cells_;
  std::size_t next_ = 1;
};

/// Reads rows by their ids. The connection must outlive the reader.
class TableReader {
 public:
  /// `file` is used only in messages.
  TableReader(const sqlite::Connection& connection, std::string table, Path file);
  /// Throws `damaged` unless the row is there and matches its checksum.
  CheckedRow get(std::int64_t id);

 private:
  std::string table_;
  Path file_;
  sqlite::Statement select_;
};

}  // namespace waypost::store
