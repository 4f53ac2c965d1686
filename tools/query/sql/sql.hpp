// SQL over a store, and the export of the same tables to a file. A query runs in a temporary SQLite
// database. Its plain tables are filled from the index's summaries, and `points` is a virtual table
// (points_table.hpp) that reads the experiments as needed.
//
// To add a table or a column, change `sql_tables`, `inserts_for` and `insert_summary` in sql.cpp,
// and list it in docs/reference/sql.md and in the help of `waypost sql`.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "store/base/sqlite.hpp"
#include "store/index/store.hpp"
#include "store/read/experiment.hpp"

namespace waypost::query {

struct SqlReceiver {
  /// Is called once, before any row.
  std::function<void(const std::vector<std::string>&)> on_columns;
  /// Is called with each row, whose cells last only for the call. Returns whether it wants more.
  std::function<bool(std::span<const store::sqlite::Cell>)> on_row;
};

/// Runs one statement that only reads, and returns a message for each part that it found damaged.
/// With `has_hidden`, `points` includes the replaced points. Throws `invalid` with SQLite's reason
/// for a bad query, and as `NamesInQuery` does for a bad name.
std::vector<std::string> run_sql(const store::Store& store, const std::string& query,
                                 bool has_hidden, const SqlReceiver& receiver);

/// Writes the tables `points` and `params` of one experiment into `file`, which must exist and be
/// empty. The rows are those of `run_sql`, except that a NaN is NULL: other programs would count
/// the text 'NaN' as 0. The file is not synced, and is unusable after a failure.
void export_sqlite(store::Experiment& experiment, bool has_hidden, const Path& file);

}  // namespace waypost::query
