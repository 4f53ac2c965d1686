#pragma once

#include <vector>

#include "tools/cli/viewing/commands.hpp"
#include "tools/query/field.hpp"

namespace waypost::cli {

/// Which experiments `ls` lists. The arguments must outlive it.
class ListFilter {
 public:
  /// Throws `invalid`.
  explicit ListFilter(const ListArguments& arguments);

  /// Whether it has the state, project, name and tags that are asked for.
  [[nodiscard]] bool is_candidate(const query::Summary& summary) const;
  /// Their fields must have considered the experiment.
  [[nodiscard]] bool meets_conditions(const query::Summary& summary) const;
  std::vector<query::Condition>& conditions() { return conditions_; }

 private:
  const ListArguments* arguments_;
  std::vector<State> states_;
  std::vector<query::Condition> conditions_;
};

}  // namespace waypost::cli
