// Prints an experiment's description (tools/query/description.hpp) as tables, for `show` and for
// the listing of a bundle. The text is made from the same JSON as `--json`, so the two cannot
// disagree.
#pragma once

#include "store/base/json.hpp"

namespace waypost::cli {

/// Returns a value as a table's cell: text without quotes, a dash for null, and else its JSON.
std::string cell_of(const Json& value);
/// Like `cell_of`, but rounds a number.
std::string rounded_cell_of(const Json& value);

/// `everything` adds the details, and lists all attempts instead of the last 40.
enum class Verbosity : std::uint8_t { usual, everything };

/// Prints what `query::describe` returned. A metric may have a `sparkline` added, which is shown
/// too.
void print_description(const Json& full, Verbosity verbosity);

}  // namespace waypost::cli
