// Decides which experiments `ls` lists. It has two stages, because what a condition's name means is
// decided only among the experiments that pass the first.
#pragma once

#include <vector>

#include "tools/cli/viewing/commands.hpp"
#include "tools/query/field.hpp"

namespace waypost::cli {

/// The arguments must outlive the filter.
class ListFilter {
 public:
  /// Throws `invalid` for an unknown state or a malformed condition.
  explicit ListFilter(const ListArguments& arguments);

  /// Returns whether the experiment has the state, project, name, tags and upload status that are
  /// asked for.
  [[nodiscard]] bool is_candidate(const store::Summary& summary) const;
  /// Tests `--where`, `--param` and `--metric`. Each condition's field must have considered the
  /// experiment.
  [[nodiscard]] bool meets_conditions(const store::Summary& summary) const;
  std::vector<query::Condition>& conditions() { return conditions_; }

 private:
  const ListArguments* arguments_;
  std::vector<State> states_;
  bool takes_archived_ = false;
  std::vector<query::Condition> conditions_;
};

}  // namespace waypost::cli
