#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace waypost::store::imports {

/// Cuts the lines of a CSV file into rows of cells. A cell in quotes may span lines.
class CellSplitter {
 public:
  explicit CellSplitter(char delimiter) : delimiter_(delimiter) {}

  /// Returns whether the line completes a row. Throws `invalid` for a row of more than 4 MiB.
  bool feed(std::string_view line);
  [[nodiscard]] bool is_in_quotes() const { return is_in_quotes_; }

  /// Of the complete row, without blanks at their ends, and without the empty ones at its end.
  /// They last until the next `feed`.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return cells_; }

 private:
  void close_row();

  char delimiter_;
  bool is_in_quotes_ = false;
  std::string text_;
  std::vector<std::size_t> ends_;
  std::vector<std::string_view> cells_;
};

}  // namespace waypost::store::imports
