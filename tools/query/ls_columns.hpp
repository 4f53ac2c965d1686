// The built-in columns of `waypost ls`, such as `state`, `step` and `unsent`.
//
// To add a column, add one row to the table `builtin_columns` in ls_columns.cpp: its name, and a
// function from a summary to its value. `--columns`, `--sort`, the conditions, shell completion and
// the filter of the viewer's page all read that table. List the column in docs/reference/reading.md
// too. If its value is not in the summary yet, see store/index/summary.hpp.
//
// Columns that name a parameter or a metric are in field.hpp.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "store/index/summary.hpp"

namespace waypost::query {

/// A point in time, in Unix milliseconds.
struct Timestamp {
  std::int64_t ms = 0;
  auto operator<=>(const Timestamp&) const = default;
};

/// A duration.
struct Seconds {
  std::int64_t count = 0;
  auto operator<=>(const Seconds&) const = default;
};

/// The value of one cell. The alternatives are in the order in which they sort, and the last stands
/// for an experiment that has no such value.
using FieldValue = std::variant<double, Timestamp, Seconds, std::string, std::monostate>;

/// One row of the table of columns.
struct BuiltinColumn {
  std::string_view name;
  FieldValue (*value_of)(const store::Summary&);
  /// The name is also a usual one for a parameter or a metric, and means that if there is one.
  bool yields = false;
};

/// Returns the names of the built-in columns, in the order of the table.
std::vector<std::string> builtin_column_names();

/// Returns null if no built-in column has this name.
const BuiltinColumn* find_builtin_column(std::string_view name);

/// Returns a value as JSON text. A time is in Unix milliseconds, and a duration in seconds.
std::string json_text_of(const FieldValue& value);

/// Returns a JSON object with the value of every built-in column, for the viewer's page. It
/// leaves out `size`, which takes a walk through the experiment's folder.
Json builtin_columns_json(const store::Summary& summary);

}  // namespace waypost::query
