#include "store/format/checked_table.hpp"

#include <limits>

#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

using sqlite::Cell;

std::string_view bytes_of(const Cell& cell) {
  if (const auto* text = std::get_if<std::string_view>(&cell)) return *text;
  if (const auto* blob = std::get_if<sqlite::Blob>(&cell)) return blob->bytes;
  if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
    return {reinterpret_cast<const char*>(integer), sizeof *integer};
  }
  if (const auto* real = std::get_if<double>(&cell)) {
    return {reinterpret_cast<const char*>(real), sizeof *real};
  }
  return {};
}

/// Each cell's type goes into the seed, so that the same bytes under another type do not match.
std::int64_t checksum_of(std::string_view table, std::span<const Cell> cells) {
  std::uint64_t sum = checksum(table);
  for (const Cell& cell : cells) sum = checksum(bytes_of(cell), sum + cell.index());
  return static_cast<std::int64_t>(sum);
}

std::string insert_sql(std::string_view table, int width) {
  std::string sql = concat("INSERT INTO ", table, " VALUES (?,?");
  for (int column = 0; column < width; ++column) sql += ",?";
  return sql + ")";
}

}  // namespace

TableWriter::TableWriter(const sqlite::Connection& connection, std::string table, int width)
    : table_(std::move(table)), insert_(connection, insert_sql(table_, width)) {}

std::int64_t TableWriter::add(std::initializer_list<Cell> cells) {
  std::vector<Cell> row;
  row.reserve(cells.size() + 2);
  row.emplace_back(++row_count_);
  for (const Cell& cell : cells) row.push_back(cell);
  row.emplace_back(checksum_of(table_, row));
  insert_.run(row);
  return row_count_;
}

const Cell& CheckedRow::next() {
  if (next_ >= cells_.size()) throw Error(ErrorKind::damaged, "a row has too few columns");
  return cells_[next_++];
}

std::int64_t CheckedRow::integer() {
  const auto* const value = std::get_if<std::int64_t>(&next());
  return value == nullptr ? 0 : *value;
}

double CheckedRow::real() {
  const auto* const value = std::get_if<double>(&next());
  return value == nullptr ? std::numeric_limits<double>::quiet_NaN() : *value;
}

std::string_view CheckedRow::bytes() { return bytes_of(next()); }

TableReader::TableReader(const sqlite::Connection& connection, std::string table, Path file)
    : table_(std::move(table)),
      file_(std::move(file)),
      select_(connection, concat("SELECT * FROM ", table_, " WHERE rowid = ?")) {}

CheckedRow TableReader::get(std::int64_t id) {
  const Cell wanted = id;
  if (select_.run({&wanted, 1})) {
    std::vector<Cell> cells = select_.row();
    const auto* const stored = std::get_if<std::int64_t>(&cells.back());
    // The checksum must be that of the row that was asked for, even if a damaged tree gave another.
    cells.front() = id;
    if (stored != nullptr &&
        *stored == checksum_of(table_, std::span(cells).first(cells.size() - 1))) {
      return CheckedRow(std::move(cells));
    }
  }
  throw Error(ErrorKind::damaged, concat(file_, " is damaged in row ", id, " of ", table_));
}

}  // namespace waypost::store
