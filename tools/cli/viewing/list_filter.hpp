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

  [[nodiscard]] bool takes(const query::Summary& summary) const;
  [[nodiscard]] const std::vector<query::Condition>& conditions() const { return conditions_; }

 private:
  const ListArguments* arguments_;
  std::vector<State> states_;
  std::vector<query::Condition> conditions_;
};

}  // namespace waypost::cli
