#include "store/base/sqlite.hpp"

#include <sqlite3.h>

#include <cerrno>
#include <climits>

#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::store::sqlite {
namespace {

std::string uri_of(const Path& file) {
  std::string uri = "file://";
  const Path absolute = std::filesystem::absolute(file);
  for (const char character : absolute.native()) {
    const bool is_special = character == '%' || character == '?' || character == '#';
    uri += is_special ? "%" + to_hex({&character, 1}) : std::string(1, character);
  }
  return uri;
}

/// Returns the name of a copy of SQLite's file layer that takes any path that Linux does. The
/// original stops at 512 bytes.
const char* long_path_vfs() {
  static const sqlite3_vfs* const registered = [] {
    static sqlite3_vfs copy = *sqlite3_vfs_find(nullptr);
    copy.zName = "waypost-long-paths";
    copy.mxPathname = PATH_MAX;
    sqlite3_vfs_register(&copy, 0);
    return &copy;
  }();
  return registered->zName;
}

struct Binder {
  sqlite3_stmt* statement;
  int index;

  // SQLite takes a null pointer for NULL, and an empty view may hold one.
  static const char* start_of(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

  int operator()(std::monostate /*null*/) const { return sqlite3_bind_null(statement, index); }
  int operator()(std::int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, start_of(text), text.size(), nullptr, SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, start_of(blob.bytes), blob.bytes.size(), nullptr);
  }
};

}  // namespace

Connection::Connection(const std::string& uri, int flags, std::string label)
    : handle_(nullptr, sqlite3_close_v2), label_(std::move(label)) {
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(uri.c_str(), &opened, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(opened);
  if (status != SQLITE_OK) fail();
  sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  execute("PRAGMA temp_store=MEMORY");
}

Connection Connection::in_memory() {
  // Unlike ":memory:", this keeps the pages in one piece, so `with_image` need not copy them.
  return {"file:sealing?vfs=memdb", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, "a new database"};
}

Connection Connection::immutable(const Path& file) {
  Connection connection(uri_of(file) + "?mode=ro&immutable=1&vfs=" + long_path_vfs(),
                        SQLITE_OPEN_READONLY, file);
  // A reader has many open, and each would set memory aside for statements that it never prepares.
  sqlite3_db_config(connection.handle_.get(), SQLITE_DBCONFIG_LOOKASIDE, nullptr, 0, 0);
  // Few pages are read twice, and fresh memory for a larger cache costs more than it saves.
  connection.execute("PRAGMA cache_size=8");
  // The file may have come in a bundle, and a view in place of a table could run for ever.
  sqlite3_db_config(connection.handle_.get(), SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  return connection;
}

Connection Connection::scratch(const Path& file) {
  Connection connection(uri_of(file) + "?nolock=1&vfs=" + long_path_vfs(), SQLITE_OPEN_READWRITE,
                        file);
  connection.execute("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF");
  return connection;
}

Connection Connection::temporary() {
  Connection connection("", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, "a temporary database");
  connection.execute("PRAGMA temp_store=FILE; PRAGMA cache_size=-32768");
  return connection;
}

void Connection::free_page_cache() const { sqlite3_db_release_memory(handle_.get()); }

void Connection::fail() const {
  const int status = sqlite3_errcode(handle_.get());
  // These say nothing about what the file holds.
  for (const int other : {SQLITE_CANTOPEN, SQLITE_IOERR, SQLITE_FULL, SQLITE_NOMEM, SQLITE_PERM,
                          SQLITE_BUSY, SQLITE_INTERRUPT}) {
    if (status != other) continue;
    int code = sqlite3_system_errno(handle_.get());
    if (status == SQLITE_FULL) code = ENOSPC;
    if (status == SQLITE_NOMEM || sqlite3_extended_errcode(handle_.get()) == SQLITE_IOERR_NOMEM)
      code = ENOMEM;
    errno = code == 0 ? EIO : code;
    throw_system_error("use", label_);
  }
  throw Error(ErrorKind::damaged,
              concat(label_, " is damaged: ", escape_controls(sqlite3_errmsg(handle_.get()))));
}

void Connection::execute(const std::string& sql) const {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

void Connection::with_image(const std::function<void(std::string_view)>& use) const {
  sqlite3_int64 size = 0;
  const unsigned char* const image =
      sqlite3_serialize(handle_.get(), "main", &size, SQLITE_SERIALIZE_NOCOPY);
  if (image == nullptr) throw Error(ErrorKind::io, concat("cannot serialize ", label_));
  use({reinterpret_cast<const char*>(image), static_cast<std::size_t>(size)});
}

Statement::Statement(const Connection& connection, const std::string& sql)
    : connection_(&connection), handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(connection.handle_.get(), sql.c_str(), -1, &prepared, nullptr) !=
      SQLITE_OK) {
    connection.fail();
  }
  handle_.reset(prepared);
}

bool Statement::run(std::span<const Cell> parameters) {
  sqlite3_reset(handle_.get());
  int index = 0;
  for (const Cell& cell : parameters) {
    if (std::visit(Binder{handle_.get(), ++index}, cell) != SQLITE_OK) connection_->fail();
  }
  const int status = sqlite3_step(handle_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) connection_->fail();
  return status == SQLITE_ROW;
}

std::vector<Cell> row_of(sqlite3_stmt* statement) {
  const auto bytes_of = [&](int column) {
    const auto* const start = static_cast<const char*>(sqlite3_column_blob(statement, column));
    const auto size = static_cast<std::size_t>(sqlite3_column_bytes(statement, column));
    return start == nullptr ? std::string_view() : std::string_view(start, size);
  };
  std::vector<Cell> cells(static_cast<std::size_t>(sqlite3_column_count(statement)));
  int column = 0;
  for (Cell& cell : cells) {
    const int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_INTEGER) cell = std::int64_t{sqlite3_column_int64(statement, column)};
    if (type == SQLITE_FLOAT) cell = sqlite3_column_double(statement, column);
    if (type == SQLITE_TEXT) cell = bytes_of(column);
    if (type == SQLITE_BLOB) cell = Blob{bytes_of(column)};
    ++column;
  }
  return cells;
}

}  // namespace waypost::store::sqlite
