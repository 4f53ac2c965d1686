#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Numbers, gaps and times, as people and spreadsheets write them.
namespace waypost::store::imports {

/// Without blanks of any kind at its ends.
std::string_view bare(std::string_view text);

/// Whether a bare cell says that there is no value. NaN is a value.
bool is_gap(std::string_view text);

/// Of a bare cell, with this decimal mark. Thousands may be grouped, a percentage is a fraction,
/// and true and false are 1 and 0.
std::optional<double> read_number(std::string_view text, char decimal_mark);

/// Of ISO 8601 with a time of day, in Unix milliseconds. Without a zone it is local.
std::optional<std::int64_t> read_time(std::string_view text);

/// Of Unix time in seconds or any finer unit. Empty for a number so small that it is a duration.
std::optional<std::int64_t> time_of_number(double number);

}  // namespace waypost::store::imports
