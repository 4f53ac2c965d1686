// Reads dates and times as programs and spreadsheets write them. Every function returns Unix
// milliseconds, or nothing if its input is not a time. A time without a zone is local time. To
// accept another spelling, add its `strptime` format to the lists in times.cpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Parses ISO 8601 with a time of day, such as `2024-05-01T10:30:00.5Z`.
std::optional<std::int64_t> read_iso_time(std::string_view text);

/// Parses a date in any usual spelling, with or without a time of day. A date such as 01/02/2024 is
/// read in the given order, and is rejected while the order is unknown.
std::optional<std::int64_t> read_time(std::string_view text, DateOrder order);

/// Reads Unix time in seconds, milliseconds, microseconds or nanoseconds, between the years 2001
/// and 2286. A smaller number is taken for a duration, and rejected.
std::optional<std::int64_t> time_of_number(double number);

/// Reads a number in a column of dates: 20240501, 20240501103000, or a spreadsheet's count of days.
std::optional<std::int64_t> date_of_number(double number);

}  // namespace waypost::store::imports
