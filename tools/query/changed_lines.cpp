#include "tools/query/changed_lines.hpp"

#include <algorithm>
#include <cstdint>
#include <span>

namespace waypost::query {
namespace {

using TextLines = std::span<const std::string_view>;

std::vector<std::string_view> lines_in(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size()) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

/// For each pair of positions, the length of the longest common subsequence of the lines from there
/// on. Where the table would be too large, every length counts as 0.
class CommonLengths {
 public:
  CommonLengths(TextLines left, TextLines right) : width_(right.size() + 1) {
    constexpr std::size_t cells_max = 16'000'000;
    if ((left.size() + 1) * width_ > cells_max) return;
    cells_.resize((left.size() + 1) * width_);
    for (std::size_t row = left.size(); row-- > 0;) {
      for (std::size_t column = right.size(); column-- > 0;) {
        cells_[(row * width_) + column] = static_cast<std::uint16_t>(
            left[row] == right[column] ? at(row + 1, column + 1) + 1
                                       : std::max(at(row + 1, column), at(row, column + 1)));
      }
    }
  }

  [[nodiscard]] int at(std::size_t row, std::size_t column) const {
    return cells_.empty() ? 0 : cells_[(row * width_) + column];
  }

 private:
  std::size_t width_;
  std::vector<std::uint16_t> cells_;
};

}  // namespace

std::vector<ChangedLine> changed_lines(std::string_view before, std::string_view after) {
  std::vector<std::string_view> old_lines = lines_in(before);
  std::vector<std::string_view> new_lines = lines_in(after);
  // The common start and end are cut off first, which keeps the table small for a local change.
  while (!old_lines.empty() && !new_lines.empty() && old_lines.back() == new_lines.back()) {
    old_lines.pop_back();
    new_lines.pop_back();
  }
  const auto same =
      static_cast<std::size_t>(std::ranges::mismatch(old_lines, new_lines).in1 - old_lines.begin());
  const TextLines left = TextLines(old_lines).subspan(same);
  const TextLines right = TextLines(new_lines).subspan(same);
  const CommonLengths common(left, right);
  std::vector<ChangedLine> changes;
  for (std::size_t row = 0, column = 0; row < left.size() || column < right.size();) {
    const bool has_both = row < left.size() && column < right.size();
    if (has_both && left[row] == right[column]) {
      ++row;
      ++column;
    } else if (has_both ? common.at(row + 1, column) >= common.at(row, column + 1)
                        : row < left.size()) {
      changes.push_back({false, same + row + 1, std::string(left[row])});
      ++row;
    } else {
      changes.push_back({true, same + column + 1, std::string(right[column])});
      ++column;
    }
  }
  return changes;
}

}  // namespace waypost::query
