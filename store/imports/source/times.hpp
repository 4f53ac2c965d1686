#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "store/imports/source/source_log.hpp"

// Times, as programs and spreadsheets write them. The results are Unix milliseconds, and a time
// without a zone is local.
namespace waypost::store::imports {

/// Of ISO 8601 with a time of day.
std::optional<std::int64_t> read_iso_time(std::string_view text);

/// Of a date in any usual spelling, with or without a time of day. `order` is for a date such as
/// 01/02/2024, which is no time while the order is unknown.
std::optional<std::int64_t> read_time(std::string_view text, DateOrder order);

/// Of Unix time in seconds or any finer unit. Empty for a number so small that it is a duration.
std::optional<std::int64_t> time_of_number(double number);

/// Of a number in a column of dates: 20240501, 20240501103000, or a spreadsheet's count of days.
std::optional<std::int64_t> date_of_number(double number);

}  // namespace waypost::store::imports
