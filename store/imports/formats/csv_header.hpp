// Finds the header row and the delimiter of a CSV file, which may have a title or settings above
// its table. csv_log.hpp reads the rows below the header.
#pragma once

#include <optional>
#include <string_view>

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

struct CsvHeader {
  Columns columns;
  char delimiter = ',';
  /// The number of the line on which the header ends. Earlier lines are ignored.
  std::uint64_t line = 0;
  /// Whether the first row below has a number or a time in the column that orders the rows.
  bool is_confirmed = false;
};

/// Searches the first hundred lines, with each of the delimiters `,` `;` tab and `|`, for the best
/// row that names a step, an epoch or a time. Returns nothing if there is none.
std::optional<CsvHeader> find_csv_header(std::string_view head, const TableHints& hints);

}  // namespace waypost::store::imports
