#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace waypost::query {

struct ChangedLine {
  /// If not, it was removed.
  bool is_added = false;
  /// From 1, in the text that has it.
  std::size_t number = 0;
  /// With its line end, if it has one.
  std::string text;
};

/// The lines to remove from `before` and to add to it that give `after`. They are the fewest
/// possible, unless the changes are spread over thousands of lines.
std::vector<ChangedLine> changed_lines(std::string_view before, std::string_view after);

}  // namespace waypost::query
