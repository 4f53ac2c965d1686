// A line-by-line diff of two texts, which `waypost diff` shows for logged files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace waypost::query {

struct ChangedLine {
  /// False if the line was removed.
  bool is_added = false;
  /// The line's number, from 1, in the text that has it.
  std::size_t number = 0;
  /// The line, with its newline if it has one.
  std::string text;
};

/// Returns the lines to remove from `before`, and those to add, to get `after`. They are the fewest
/// possible, unless the changes are spread over thousands of lines.
std::vector<ChangedLine> changed_lines(std::string_view before, std::string_view after);

}  // namespace waypost::query
