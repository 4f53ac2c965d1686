// Owns SQLite's handles and turns its errors into `Error`: `io` or `not_found` for a fault of the
// disk, and `damaged` for any other. No database is ever shared between writers, so none of the
// ways to open one takes a lock. The tables themselves are in store/format/.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "store/base/files.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace waypost::store::sqlite {

/// Marks bytes as a blob, since a plain `string_view` is text.
struct Blob {
  std::string_view bytes;
};

/// One value of a row, in which `monostate` is NULL. Text and blobs are borrowed. A parameter must
/// stay valid while its statement runs, and a result is valid until the statement's next row.
using Cell = std::variant<std::monostate, std::int64_t, double, std::string_view, Blob>;

/// An open database. One thread at a time may use it and its statements.
class Connection {
 public:
  /// Creates an empty database in memory, which `with_image` can show without a copy.
  static Connection in_memory();
  /// Opens a file that never changes, read-only. Nothing is created beside it. Views are disabled,
  /// since the file may come from a stranger.
  static Connection immutable(const Path& file);
  /// Opens an existing file that no other process knows of yet. It has no journal and is not
  /// synced.
  static Connection scratch(const Path& file);
  /// Creates a database that spills to `TMPDIR` when it outgrows its cache, and vanishes when
  /// closed.
  static Connection temporary();

  /// Returns the handle for calls that this class does not offer. The connection still owns it.
  [[nodiscard]] sqlite3* handle() const { return handle_.get(); }

  /// Runs one or more statements, and discards their rows.
  void execute(const std::string& sql) const;
  /// Frees the cached pages, for a reader that keeps many databases open.
  void free_page_cache() const;
  /// Calls `use` with the bytes that an `in_memory` database would have as a file.
  void with_image(const std::function<void(std::string_view)>& use) const;

 private:
  friend class Statement;
  Connection(const std::string& uri, int flags, std::string label);
  [[noreturn]] void fail() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::string label_;
};

/// Returns the cells of the statement's current row.
std::vector<Cell> row_of(sqlite3_stmt* statement);

/// A prepared statement. It must not outlive its connection.
class Statement {
 public:
  Statement(const Connection& connection, const std::string& sql);

  /// Runs with these parameters up to the first row, and returns whether there is one.
  bool run(std::span<const Cell> parameters);
  [[nodiscard]] std::vector<Cell> row() const { return row_of(handle_.get()); }

 private:
  const Connection* connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

}  // namespace waypost::store::sqlite
