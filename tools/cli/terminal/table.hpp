// Prints rows of text as aligned columns, for `ls`, `show`, `diff` and `sql`, and formats the
// numbers in them. It knows nothing of what the columns mean, except that it colours one headed
// `STATE`, and never cuts a last one headed `FOLDER`, so that its paths can be pasted.
#pragma once

#include <string>
#include <vector>

namespace waypost::cli {

using Row = std::vector<std::string>;

enum class Heading : std::uint8_t { first_row, none };

/// The widths of a table's columns. On a screen, cells are cut and columns dropped until the table
/// fits. In a pipe nothing is cut. Control characters are escaped.
class TableLayout {
 public:
  /// Measures `rows`. If the screen is too narrow, the columns whose headings are in `expendable`
  /// are dropped first, silently. Then columns are dropped from the right, and named on stderr.
  TableLayout(const std::vector<Row>& rows, Heading heading, const Row& expendable = {});

  /// Prints a row. Call it for each measured row in order, and then for any more. The cells from
  /// `first_compared` on are read against each other, so where they are cut they keep what differs.
  void print_row(const Row& row, std::size_t first_compared = std::string::npos);

 private:
  void fit(std::size_t columns, const Row& headings, const Row& expendable);

  std::vector<std::size_t> widths_;
  std::vector<bool> is_dropped_;
  bool cuts_ = false;
  bool is_at_heading_;
  std::size_t state_column_;
  bool ends_with_path_;
};

/// Lays out and prints all the rows.
void print_table(const std::vector<Row>& rows, Heading heading = Heading::first_row,
                 const Row& expendable = {});

/// Formats a number to six significant digits, or with all its digits if it is an integer.
std::string rounded(double number);

/// Formats a duration in its two largest units, such as "3h 20m".
std::string format_duration(std::int64_t seconds);

}  // namespace waypost::cli
