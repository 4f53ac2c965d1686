#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "store/base/sqlite.hpp"
#include "store/read/store.hpp"

namespace waypost::query {

struct SqlReceiver {
  std::function<void(const std::vector<std::string>&)> on_columns;
  /// Returns whether it wants more.
  std::function<bool(std::span<const store::sqlite::Cell>)> on_row;
};

/// Runs one statement that only reads, over the tables of docs/viewing.md, and returns what it
/// found damaged. Throws `invalid` with SQLite's reason, and as `NamesInQuery` does.
std::vector<std::string> run_sql(const store::Store& store, const std::string& query,
                                 bool has_hidden, const SqlReceiver& receiver);

}  // namespace waypost::query
