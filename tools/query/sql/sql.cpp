#include "tools/query/sql/sql.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "tools/query/sql/points_table.hpp"
#include "tools/query/sql/sql_functions.hpp"
#include "tools/query/sql/sql_rewriter.hpp"
#include "tools/query/upload_annotator.hpp"

namespace waypost::query {
namespace {

using store::sqlite::Cell;

constexpr std::array<SqlTable, 5> sql_tables{{
    points_table,
    {"experiments",
     "(key TEXT PRIMARY KEY, name TEXT, project TEXT, workspace TEXT, state TEXT, error TEXT, tags "
     "TEXT, created INTEGER, last_seen INTEGER, acknowledged TEXT, unsent_points INTEGER)"},
    {"attempts",
     "(key TEXT, attempt INTEGER, launch INTEGER, role TEXT, rank INTEGER, state TEXT, error TEXT, "
     "host TEXT, job TEXT, started INTEGER, last_seen INTEGER, first_step INTEGER, last_step "
     "INTEGER)"},
    {"params", "(key TEXT, name TEXT, value, PRIMARY KEY(key, name)) WITHOUT ROWID"},
    {"metrics",
     "(key TEXT, name TEXT, context TEXT, rank INTEGER, count INTEGER, last_step INTEGER, last, "
     "min, max)"},
}};

Cell text_cell(const std::string& text) { return text.empty() ? Cell() : Cell(text); }
Cell integer_cell(auto number) { return static_cast<std::int64_t>(number); }
Cell integer_cell(const std::optional<std::int64_t>& number) {
  return number ? Cell(*number) : Cell();
}

Cell real_cell(const std::optional<double>& number) {
  if (!number) return {};
  if (std::isnan(*number)) return "NaN";
  return *number;
}

/// The INSERT statements of the plain tables, by their names. A table that the query does not name
/// has none and stays empty, so a query on `points` alone need not list the store.
using Inserts = std::map<std::string_view, store::sqlite::Statement>;

Inserts inserts_for(const store::sqlite::Connection& connection, const std::string& query) {
  Inserts inserts;
  for (const auto& [table, values] : {std::pair("experiments", "?,?,?,?,?,?,?,?,?,?,?"),
                                      std::pair("attempts", "?,?,?,?,?,?,?,?,?,?,?,?,?"),
                                      std::pair("params", "?,?,json_extract(?,'$')"),
                                      std::pair("metrics", "?,?,?,?,?,?,?,?,?")}) {
    if (store::lower_case(query).find(table) != std::string::npos)
      inserts.try_emplace(table, connection,
                          concat("INSERT INTO ", table, " VALUES (", values, ")"));
  }
  return inserts;
}

void insert_summary(Inserts& inserts, const store::Summary& one) {
  const auto insert = [&](std::string_view table, std::initializer_list<Cell> cells) {
    if (const auto found = inserts.find(table); found != inserts.end()) found->second.run(cells);
  };
  const UploadStatus upload = upload_status_of(one);
  insert("experiments",
         {one.key, text_cell(one.name), text_cell(one.project), text_cell(one.workspace),
          store::name_of(one.state), text_cell(one.error), store::dump(one.tags), one.created_ms,
          one.last_seen_ms, name_of(upload.stage), integer_cell(upload.unsent.points)});
  for (const store::AttemptSummary& attempt : one.attempts) {
    insert("attempts", {one.key, integer_cell(attempt.number), integer_cell(attempt.launch),
                        store::name_of(attempt.role), integer_cell(attempt.rank),
                        store::name_of(attempt.state), text_cell(attempt.error),
                        text_cell(attempt.host), text_cell(store::job_number(attempt.slurm_job)),
                        attempt.started_ms, attempt.last_seen_ms, integer_cell(attempt.first_step),
                        integer_cell(attempt.last_step)});
  }
  for (const auto& [name, json] : one.params) insert("params", {one.key, name, json});
  for (const store::MetricSummary& metric : one.metrics) {
    insert("metrics",
           {one.key, metric.name, text_cell(metric.key.context), integer_cell(metric.key.rank),
            integer_cell(metric.count), integer_cell(metric.last_step),
            metric.last_text ? Cell(*metric.last_text) : real_cell(metric.last),
            real_cell(metric.minimum), real_cell(metric.maximum)});
  }
}

[[noreturn]] void refuse_query(std::string_view reason) {
  const bool needs_tables = reason.starts_with("no such table");
  const bool needs_columns = reason.starts_with("no such column");
  throw Error(
      ErrorKind::invalid,
      concat(
          "the query failed: ", reason,
          needs_tables ? "; the tables are experiments, attempts, params, metrics and points" : "",
          needs_columns ? "; `waypost sql --help` lists the columns, and text goes in single quotes"
                        : ""));
}

using Prepared = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

/// Prepares the next statement and moves `text` past it. Returns null if only whitespace and
/// comments are left.
Prepared prepare_next(sqlite3* connection, const char*& text) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection, text, -1, &statement, &text) != SQLITE_OK)
    refuse_query(sqlite3_errmsg(connection));
  return {statement, sqlite3_finalize};
}

/// Prepares a query, and throws `invalid` unless it is exactly one statement that only reads.
Prepared prepare_reading(sqlite3* connection, const std::string& query) {
  sqlite3_limit(connection, SQLITE_LIMIT_ATTACHED, 0);
  // By default SQLite reads a mistyped "column" in double quotes as text.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
  const char* rest = query.c_str();
  Prepared statement = prepare_next(connection, rest);
  if (!statement) refuse_query("it is empty");
  if (sqlite3_stmt_readonly(statement.get()) == 0 || sqlite3_column_count(statement.get()) == 0)
    refuse_query("the store can only be read; use SELECT");
  if (prepare_next(connection, rest)) refuse_query("it has several statements; give one");
  return statement;
}

std::vector<std::string> column_names_of(sqlite3_stmt* statement) {
  std::vector<std::string> names;
  names.reserve(static_cast<std::size_t>(sqlite3_column_count(statement)));
  for (int column = 0; column < sqlite3_column_count(statement); ++column)
    names.emplace_back(sqlite3_column_name(statement, column));
  return names;
}

}  // namespace

std::vector<std::string> run_sql(const store::Store& store, const std::string& query,
                                 bool has_hidden, const SqlReceiver& receiver) {
  NamesInQuery asked(query, sql_tables);
  PointsSource source{.store = &store, .names = &asked, .has_hidden = has_hidden};
  const auto database = store::sqlite::Connection::temporary();
  sqlite3* const connection = database.handle();
  for (const SqlTable& table : std::span(sql_tables).subspan(1))
    database.execute(concat("CREATE TABLE ", table.name, table.columns));
  create_points_table(connection, source, points_table.name);
  add_sql_functions(connection);
  // The query is first prepared as it was written, so that errors and headings are in its author's
  // terms, and not those of the rewritten one.
  const std::vector<std::string> names = column_names_of(prepare_reading(connection, query).get());
  Prepared statement = prepare_reading(connection, with_nan_arithmetic(query, names));
  Inserts inserts = inserts_for(database, query);
  if (!inserts.empty()) {
    database.execute("BEGIN");
    const auto add = [&](const store::Summary& summary) {
      insert_summary(inserts, summary);
      asked.consider(summary);
      std::ranges::copy(summary.problems, std::back_inserter(source.problems));
    };
    std::ranges::copy(for_each_annotated_summary(store, add), std::back_inserter(source.problems));
    database.execute("COMMIT");
  }
  const auto step = [&] {
    const int status = sqlite3_step(statement.get());
    if (source.failure) std::rethrow_exception(source.failure);
    if (status != SQLITE_ROW && status != SQLITE_DONE) refuse_query(sqlite3_errmsg(connection));
    return status == SQLITE_ROW;
  };
  bool has_row = step();
  // The first row has usually met every name, and then the rest of the store need not be read.
  if (inserts.empty() && !asked.are_all_found())
    store::for_each_summary(store, [&](const store::Summary& summary) { asked.consider(summary); });
  if (source.problems.empty()) asked.require();
  receiver.on_columns(names);
  while (has_row && receiver.on_row(store::sqlite::row_of(statement.get()))) has_row = step();
  // Closing the scans adds the problems of the experiments that they still hold.
  statement.reset();
  return source.problems;
}

void export_sqlite(store::Experiment& experiment, bool has_hidden, const Path& file) {
  PointsSource source{.exported = &experiment, .has_hidden = has_hidden};
  const auto database = store::sqlite::Connection::scratch(file);
  // The virtual table is temporary, since no other program could open a file that has it.
  create_points_table(database.handle(), source, "temp.stored_points");
  try {
    database.execute(concat("BEGIN; PRAGMA user_version=", store::format_version,
                            "; CREATE TABLE points", points_table.columns,
                            "; CREATE TABLE params(key TEXT, name TEXT, value)",
                            "; INSERT INTO points SELECT * FROM stored_points"));
  } catch (const Error&) {
    if (source.failure) std::rethrow_exception(source.failure);
    throw;
  }
  store::sqlite::Statement add_param(database,
                                     "INSERT INTO params VALUES (?,?,json_extract(?,'$'))");
  const store::Metadata metadata(experiment.history());
  for (const auto& [name, values] : metadata.parameters)
    add_param.run(
        std::initializer_list<Cell>{experiment.key(), name, store::dump(values.back().value)});
  database.execute("COMMIT");
}

}  // namespace waypost::query
