// Reads the numbers and the missing values in a table's cells, as people and spreadsheets write
// them. These are pure functions that all text formats share. Dates are in times.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace waypost::store::imports {

/// Removes whitespace from both ends, including no-break and thin spaces.
std::string_view strip_whitespace(std::string_view text);

/// Whether a stripped cell says that there is no value: it is empty, or `N/A`, `null`, `-` or the
/// like. NaN is a value.
bool is_missing(std::string_view text);

/// Parses a stripped cell with the given decimal mark, '.' or ','. Thousands may be grouped, `25%`
/// is 0.25, and `true` and `false` are 1 and 0. Returns nothing for any other text.
std::optional<double> read_number(std::string_view text, char decimal_mark);

/// Returns the `1` of a step or an epoch that is written `1/3` or `[1/3]`. Other text only loses
/// its enclosing brackets.
std::string_view without_total(std::string_view text);

}  // namespace waypost::store::imports
