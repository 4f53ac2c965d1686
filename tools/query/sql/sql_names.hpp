// Catches mistyped names of metrics and parameters in a query. Plain SQL would answer `name =
// 'los'` with no rows or a count of 0, which looks like a result.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "store/index/summary.hpp"

namespace waypost::query {

/// A table's name, and what follows the name in its `CREATE TABLE`.
struct SqlTable {
  const char* name;
  const char* columns;
};

/// The metrics and parameters that a query asks for as `name = 'TEXT'` or `name IN (...)`, and
/// whether any experiment has them.
class NamesInQuery {
 public:
  /// Finds the names by letting SQLite plan the query over empty tables with the same columns. A
  /// query that does not compile has no names.
  NamesInQuery(const std::string& query, std::span<const SqlTable> tables);

  /// Each overload takes note of one experiment, and throws `invalid` if a name means two of its
  /// series.
  void consider(const std::vector<store::NamedSeries>& series);
  void consider(const store::Summary& summary);

  [[nodiscard]] bool are_all_found() const;
  /// Throws `not_found` with a suggestion for a name that no experiment has. It does nothing if no
  /// experiment was considered.
  void require() const;

  /// The name, and the context if the query gives one with it.
  using Asked = std::pair<std::string, std::optional<std::string>>;
  struct Use {
    bool is_metric = false;
    bool is_parameter = false;
    bool is_found = false;
  };

 private:
  template <typename Series>
  void consider_series(const std::vector<Series>& all);

  std::map<Asked, Use> asked_;
  /// The names that were seen, for the suggestion.
  std::set<std::string> metrics_;
  std::set<std::string> parameters_;
  bool has_considered_ = false;
};

}  // namespace waypost::query
