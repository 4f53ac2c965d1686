#include "tools/bench/sqlite_rows.hpp"

#include <sqlite3.h>

#include "store/base/clock.hpp"

namespace waypost::bench {
namespace {

using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

Statement prepare(sqlite3* database, const char* sql) {
  sqlite3_stmt* statement = nullptr;
  require(sqlite3_prepare_v2(database, sql, -1, &statement, nullptr) == SQLITE_OK, sql);
  return {statement, sqlite3_finalize};
}

void run_to_end(const Statement& statement) {
  if (sqlite3_step(statement.get()) != SQLITE_DONE) require(false, "SQLite failed to write");
  sqlite3_reset(statement.get());
}

void bind_name(const Statement& statement, std::string_view name) {
  const char* const bytes = name.data();
  sqlite3_bind_text(statement.get(), 1, bytes, static_cast<int>(name.size()), SQLITE_STATIC);
}

}  // namespace

SqliteRows::SqliteRows(const Path& file, bool has_index) : database_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  sqlite3_open(file.c_str(), &opened);
  database_.reset(opened);
  execute(
      "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
      "CREATE TABLE points(name TEXT, step INTEGER, value REAL, time INTEGER)");
  if (has_index) execute("CREATE INDEX by_name ON points(name, step)");
}

void SqliteRows::execute(const char* sql) {
  require(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK, sql);
}

void SqliteRows::write(Workload& workload, std::int64_t steps) {
  const Statement begin = prepare(database_.get(), "BEGIN");
  const Statement insert = prepare(database_.get(), "INSERT INTO points VALUES (?,?,?,?)");
  const Statement commit = prepare(database_.get(), "COMMIT");
  for (std::int64_t step = 0; step < steps; ++step) {
    run_to_end(begin);
    sqlite3_bind_int64(insert.get(), 2, step);
    sqlite3_bind_int64(insert.get(), 4, store::now_ms());
    for (const Metric& metric : workload.metrics_at(step)) {
      bind_name(insert, metric.name);
      sqlite3_bind_double(insert.get(), 3, metric.value);
      run_to_end(insert);
    }
    run_to_end(commit);
  }
  execute("PRAGMA wal_checkpoint(TRUNCATE)");
}

Curve SqliteRows::read(std::string_view name) {
  const Statement select =
      prepare(database_.get(), "SELECT step, value FROM points WHERE name = ?");
  bind_name(select, name);
  Curve curve;
  while (sqlite3_step(select.get()) == SQLITE_ROW) {
    curve.steps.push_back(sqlite3_column_int64(select.get(), 0));
    curve.values.push_back(sqlite3_column_double(select.get(), 1));
  }
  return curve;
}

}  // namespace waypost::bench
