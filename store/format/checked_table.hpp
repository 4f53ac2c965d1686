#pragma once

#include <string>
#include <vector>

#include "store/base/sqlite.hpp"

// A sealed database's tables number their rows from 1, and end each with a checksum of it.
namespace waypost::store {

class TableWriter {
 public:
  /// `width` counts the columns between the id and the checksum.
  TableWriter(const sqlite::Connection& connection, std::string table, int width);
  /// Returns the row's id.
  std::int64_t add(std::initializer_list<sqlite::Cell> cells);
  [[nodiscard]] std::int64_t row_count() const { return row_count_; }

 private:
  std::string table_;
  sqlite::Statement insert_;
  std::int64_t row_count_ = 0;
};

/// A verified row, read from left to right after its id. It lasts until the table's next `get`.
class CheckedRow {
 public:
  explicit CheckedRow(std::vector<sqlite::Cell> cells) : cells_(std::move(cells)) {}
  /// NULL reads as 0, NaN or empty.
  std::int64_t integer();
  double real();
  std::string_view bytes();

 private:
  const sqlite::Cell& next();

  std::vector<sqlite::Cell> cells_;
  std::size_t next_ = 1;
};

class TableReader {
 public:
  TableReader(const sqlite::Connection& connection, std::string table, Path file);
  /// Throws `damaged` unless the row is there and matches its checksum.
  CheckedRow get(std::int64_t id);

 private:
  std::string table_;
  Path file_;
  sqlite::Statement select_;
};

}  // namespace waypost::store
