#pragma once

#include <string>
#include <vector>

#include "store/read/store.hpp"
#include "tools/query/sql/sql_names.hpp"

struct sqlite3;

namespace waypost::query {

/// `value` has no type, so that it holds "NaN" as text, as in an exported file.
inline constexpr SqlTable points_table{
    "points",
    "(key TEXT, name TEXT, context TEXT, step INTEGER, value, time INTEGER, rank INTEGER, "
    "attempt INTEGER, epoch REAL, hidden INTEGER)"};

struct PointsSource {
  const store::Store* store = nullptr;
  /// It is shown every experiment that is opened.
  NamesInQuery* names = nullptr;
  bool has_hidden = false;
  /// What reading has found damaged, each once.
  std::vector<std::string> problems{};
};

/// Creates the virtual table `points`, which opens only the experiments and decodes only the chunks
/// that a query's conditions on key, name and step leave. The source must outlive the connection.
void create_points_table(sqlite3* connection, PointsSource& source);

}  // namespace waypost::query
