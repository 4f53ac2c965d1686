#pragma once

#include <string>
#include <vector>

namespace waypost::cli {

using Row = std::vector<std::string>;

enum class Heading : std::uint8_t { first_row, none };

/// Columns that line up and, where the screen has a width, fit it. Control characters are escaped.
class TableLayout {
 public:
  /// If cutting long cells is not enough, the columns with the `expendable` headings go first, and
  /// then those on the right, which is said on stderr.
  TableLayout(const std::vector<Row>& rows, Heading heading, const Row& expendable = {});

  /// For each row that it was made for, in order, and then for any more.
  /// The cells from `first_compared` on are read against each other, so where they must be cut,
  /// they lose what they have in common.
  void print_row(const Row& row, std::size_t first_compared = std::string::npos);

 private:
  void fit(std::size_t columns, const Row& headings, const Row& expendable);

  std::vector<std::size_t> widths_;
  std::vector<bool> is_dropped_;
  bool cuts_ = false;
  bool is_at_heading_;
  std::size_t state_column_;
};

void print_table(const std::vector<Row>& rows, Heading heading = Heading::first_row,
                 const Row& expendable = {});

/// To six digits, unless it is whole.
std::string rounded(double number);

/// Such as "3h 20m".
std::string format_duration(std::int64_t seconds);

}  // namespace waypost::cli
