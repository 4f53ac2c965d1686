#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "store/index/summary.hpp"

namespace waypost::query {

struct SqlTable {
  const char* name;
  const char* columns;
};

/// The metrics and parameters that a query asks for as `name = 'TEXT'` or `name IN (...)`. SQL
/// would answer a mistyped name with no rows, or with a count of 0.
class NamesInQuery {
 public:
  /// SQLite's planner finds them, over empty tables that have the same columns.
  NamesInQuery(const std::string& query, std::span<const SqlTable> tables);

  /// Both take note of one experiment, and throw `invalid` if a name means two of its series.
  void consider(const std::vector<store::NamedSeries>& series);
  void consider(const Summary& summary);

  [[nodiscard]] bool are_all_found() const;
  /// Throws `not_found`, with a suggestion, if experiments were considered and none has one of
  /// them.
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
  std::set<std::string> metrics_;
  std::set<std::string> parameters_;
  bool has_considered_ = false;
};

}  // namespace waypost::query
