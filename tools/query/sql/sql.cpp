#include "tools/query/sql/sql.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "store/base/text.hpp"
#include "store/index/index.hpp"
#include "tools/query/sql/points_table.hpp"
#include "tools/query/sql/sql_functions.hpp"
#include "tools/query/sql/sql_rewriter.hpp"

namespace waypost::query {
namespace {

using store::concat;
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
Cell whole_cell(auto number) { return static_cast<std::int64_t>(number); }
Cell whole_cell(const std::optional<std::int64_t>& number) {
  return number ? Cell(*number) : Cell();
}

Cell real_cell(const std::optional<double>& number) {
  if (!number) return {};
  if (std::isnan(*number)) return "NaN";
  return *number;
}

/// Fills those of the plain tables whose names are in the query.
class SummaryTables {
 public:
  SummaryTables(const store::sqlite::Connection& connection, const std::string& query) {
    const auto prepare = [&](std::optional<store::sqlite::Statement>& insert, const char* table,
                             const char* values) {
      if (store::lower_case(query).find(table) != std::string::npos)
        insert.emplace(connection, concat("INSERT INTO ", table, " VALUES (", values, ")"));
    };
    prepare(experiments_, "experiments", "?,?,?,?,?,?,?,?,?,?,?");
    prepare(attempts_, "attempts", "?,?,?,?,?,?,?,?,?,?,?,?,?");
    prepare(params_, "params", "?,?,json_extract(?,'$')");
    prepare(metrics_, "metrics", "?,?,?,?,?,?,?,?,?");
  }

  [[nodiscard]] bool is_needed() const { return experiments_ || attempts_ || params_ || metrics_; }

  void add(const Summary& one) {
    using Cells = std::initializer_list<Cell>;
    if (experiments_) {
      experiments_->run(Cells{
          one.key, text_cell(one.name), text_cell(one.project), text_cell(one.workspace),
          store::name_of(one.state), text_cell(one.error), store::dump(one.tags), one.created_ms,
          one.last_seen_ms, name_of(one.delivery.stage), whole_cell(one.delivery.unsent.points)});
    }
    for (const AttemptSummary& attempt : attempts_ ? one.attempts : std::vector<AttemptSummary>()) {
      attempts_->run(Cells{one.key, whole_cell(attempt.number), whole_cell(attempt.launch),
                           store::name_of(attempt.role), whole_cell(attempt.rank),
                           store::name_of(attempt.state), text_cell(attempt.error),
                           text_cell(attempt.host), text_cell(job_number(attempt.slurm_job)),
                           attempt.started_ms, attempt.last_seen_ms, whole_cell(attempt.first_step),
                           whole_cell(attempt.last_step)});
    }
    for (const Parameter& parameter : one.params) {
      if (params_) params_->run(Cells{one.key, parameter.name, parameter.json});
    }
    for (const MetricSummary& metric : metrics_ ? one.metrics : std::vector<MetricSummary>()) {
      metrics_->run(Cells{one.key, metric.name, text_cell(metric.key.context),
                          whole_cell(metric.key.rank), whole_cell(metric.count),
                          whole_cell(metric.last_step),
                          metric.last_text ? Cell(*metric.last_text) : real_cell(metric.last),
                          real_cell(metric.minimum), real_cell(metric.maximum)});
    }
  }

 private:
  std::optional<store::sqlite::Statement> experiments_;
  std::optional<store::sqlite::Statement> attempts_;
  std::optional<store::sqlite::Statement> params_;
  std::optional<store::sqlite::Statement> metrics_;
};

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

/// Null if only blanks and comments are left.
Prepared prepare_next(sqlite3* connection, const char*& text) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection, text, -1, &statement, &text) != SQLITE_OK)
    refuse_query(sqlite3_errmsg(connection));
  return {statement, sqlite3_finalize};
}

Prepared prepare_reading(sqlite3* connection, const std::string& query) {
  sqlite3_limit(connection, SQLITE_LIMIT_ATTACHED, 0);
  // A mistyped "name" must not quietly become text.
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
  create_points_table(connection, source);
  add_sql_functions(connection);
  // The query as it was written has the errors and the headings that its author knows.
  const std::vector<std::string> names = column_names_of(prepare_reading(connection, query).get());
  Prepared statement = prepare_reading(connection, with_nan_arithmetic(query));
  SummaryTables tables(database, query);
  if (tables.is_needed()) {
    database.execute("BEGIN");
    const std::vector<std::string> failures = for_each_summary(store, [&](const Summary& summary) {
      tables.add(summary);
      asked.consider(summary);
      std::ranges::copy(summary.problems, std::back_inserter(source.problems));
    });
    std::ranges::copy(failures, std::back_inserter(source.problems));
    database.execute("COMMIT");
  }
  int status = sqlite3_step(statement.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) refuse_query(sqlite3_errmsg(connection));
  // The first row has usually met every name, and then the rest of the store need not be read.
  if (!tables.is_needed() && !asked.are_all_found())
    for_each_summary(store, [&](const Summary& summary) { asked.consider(summary); });
  if (source.problems.empty()) asked.require();
  receiver.on_columns(names);
  while (status == SQLITE_ROW && receiver.on_row(store::sqlite::row_of(statement.get())))
    status = sqlite3_step(statement.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) refuse_query(sqlite3_errmsg(connection));
  statement.reset();
  return source.problems;
}

}  // namespace waypost::query
