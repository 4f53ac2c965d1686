// The functions that `waypost sql` adds to SQLite's own. A new aggregate needs a function from its
// values to the result, and one call of `add_statistic` in sql_functions.cpp.
#pragma once

struct sqlite3;

namespace waypost::query {

/// Adds `is_nan(x)`, which is true for any value but a number or NULL, and the aggregates `median`
/// and `stddev` (of a sample). They work over windows too, and give 'NaN' if any value `is_nan`.
void add_sql_functions(sqlite3* connection);

}  // namespace waypost::query
