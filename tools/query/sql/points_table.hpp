// The table `points`, as an SQLite virtual table over the store's files. It opens only the
// experiments, and decodes only the chunks, that a query's conditions on `key`, `name` and `step`
// leave. Both `waypost sql` and the SQLite export read their points through it.
#pragma once

#include <exception>
#include <string>
#include <vector>

#include "store/index/store.hpp"
#include "tools/query/sql/sql_names.hpp"

struct sqlite3;

namespace waypost::query {

/// `value` has no type, so that it can hold text, and keeps the sign of zero. The columns are in
/// the order of `PointColumn` in points_table.cpp.
inline constexpr SqlTable points_table{
    "points",
    "(key TEXT, name TEXT, context TEXT, step INTEGER, value, time INTEGER, rank INTEGER, "
    "attempt INTEGER, epoch REAL, hidden INTEGER)"};

/// What the table reads, and what it reports back. Set either `store` and `names`, or `exported`.
struct PointsSource {
  const store::Store* store = nullptr;
  /// This is called with the series of every experiment that is opened.
  NamesInQuery* names = nullptr;
  /// The one experiment to read, as the caller has opened and masked it. A NaN is then NULL instead
  /// of the text 'NaN', and damage stays in the experiment's own problems.
  store::Experiment* exported = nullptr;
  bool has_hidden = false;
  /// A message for each part that was found damaged. It is complete once the statement is
  /// finalized.
  std::vector<std::string> problems{};
  /// An exception that ended a scan. It could not pass through SQLite, so the caller rethrows it.
  std::exception_ptr failure{};
};

/// Creates the virtual table under `name`. The source must outlive the connection.
void create_points_table(sqlite3* connection, PointsSource& source, const char* name);

}  // namespace waypost::query
