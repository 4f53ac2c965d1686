#pragma once

#include <string>
#include <vector>

#include "store/store.hpp"

struct sqlite3;

namespace waypost::query {

struct PointsSource {
  const store::Store* store = nullptr;
  bool has_hidden = false;
  /// What reading has found damaged, each once.
  std::vector<std::string> problems{};
};

/// Creates the virtual table `points`, which opens only the experiments and decodes only the chunks
/// that a query's conditions on key, name and step leave. The source must outlive the connection.
void create_points_table(sqlite3* connection, PointsSource& source);

}  // namespace waypost::query
