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

// Ownership and errors for the little of SQLite that Waypost uses. Failures throw `Error`.
namespace waypost::store::sqlite {

struct Blob {
  std::string_view bytes;
};

/// Text and blobs are borrowed: until the statement has run, or until its next row.
using Cell = std::variant<std::monostate, std::int64_t, double, std::string_view, Blob>;

class Connection {
 public:
  static Connection in_memory();
  /// For a file that never changes. It takes no locks and creates nothing beside the file.
  static Connection immutable(const Path& file);
  /// For a file that nobody else knows of yet. It has no journal and is not synced.
  static Connection scratch(const Path& file);
  /// Spills to `TMPDIR` when it outgrows its cache, and vanishes when it is closed.
  static Connection temporary();

  /// For what this class does not offer.
  [[nodiscard]] sqlite3* handle() const { return handle_.get(); }

  void execute(const std::string& sql) const;
  void free_page_cache() const;
  /// Shows the bytes that the database would have as a file.
  void with_image(const std::function<void(std::string_view)>& use) const;

 private:
  friend class Statement;
  Connection(const std::string& uri, int flags, std::string label);
  [[noreturn]] void fail() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::string label_;
};

std::vector<Cell> row_of(sqlite3_stmt* statement);

/// Must not outlive its connection.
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
