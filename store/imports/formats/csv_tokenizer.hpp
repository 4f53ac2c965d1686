// Cuts the lines of a CSV file into rows of cells. It knows delimiters and quotes, and nothing of
// headers or numbers, which are in csv_header.hpp and csv_log.hpp.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace waypost::store::imports {

/// A cell in double quotes may hold the delimiter and line ends, and `""` inside it is one quote. A
/// quote in the middle of a cell is an ordinary character.
class CsvTokenizer {
 public:
  explicit CsvTokenizer(char delimiter) : delimiter_(delimiter) {}

  /// Takes the next line, without its line end, and returns whether it completes a row. Throws
  /// `invalid` if a quote stays open for more than 4 MiB.
  bool feed(std::string_view line);
  [[nodiscard]] bool is_in_quotes() const { return is_in_quotes_; }

  /// Returns the cells of the completed row, stripped of whitespace and without the empty cells at
  /// the row's end. They are valid until the next `feed`.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return cells_; }

 private:
  void close_row();

  char delimiter_;
  bool is_in_quotes_ = false;
  /// The row's cells, unquoted and end to end. `ends_` has the offset at which each one stops.
  std::string text_;
  std::vector<std::size_t> ends_;
  std::vector<std::string_view> cells_;
};

}  // namespace waypost::store::imports
