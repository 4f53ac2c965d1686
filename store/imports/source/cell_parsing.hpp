#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Numbers and gaps, as people and spreadsheets write them.
namespace waypost::store::imports {

/// Without blanks of any kind at its ends.
std::string_view bare(std::string_view text);

/// Whether a bare cell says that there is no value. NaN is a value.
bool is_gap(std::string_view text);

/// Of a bare cell, with this decimal mark. Thousands may be grouped, a percentage is a fraction,
/// and true and false are 1 and 0.
std::optional<double> read_number(std::string_view text, char decimal_mark);

/// The 1 of a step or an epoch that is written `1/3` or `[1/3]`. Other text stays as it is.
std::string_view without_total(std::string_view text);

}  // namespace waypost::store::imports
