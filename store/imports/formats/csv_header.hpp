#pragma once

#include <optional>
#include <string_view>

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

struct TableHeader {
  Columns columns;
  char delimiter = ',';
  /// The line on which it ends. What stands above it is a title.
  std::uint64_t line = 0;
  /// Whether the next row has a number where the step belongs.
  bool is_confirmed = false;
};

/// The row among the first hundred lines that names a step, an epoch or a time, with whichever
/// delimiter makes it do so.
std::optional<TableHeader> find_table_header(std::string_view head, const TableHints& hints);

}  // namespace waypost::store::imports
