#include "store/imports/source/times.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <vector>

#include "store/base/text.hpp"

namespace waypost::store::imports {
namespace {

constexpr std::size_t time_bytes_max = 40;

/// Parses text in a `strptime` format, which a fraction of a second and a zone may follow.
std::optional<std::int64_t> time_in_format(const std::string& text, const std::string& format) {
  std::tm parts{};
  const char* const end = strptime(text.c_str(), format.c_str(), &parts);
  if (end == nullptr || parts.tm_year < 70) return std::nullopt;
  std::string_view rest = end;
  std::int64_t milliseconds = 0;
  if (format.ends_with("%S") && (rest.starts_with('.') || rest.starts_with(','))) {
    const std::size_t size = std::min(rest.find_first_not_of("0123456789", 1), rest.size());
    milliseconds = parse_number<int>(concat(rest.substr(1, size - 1), "000").substr(0, 3)).value();
    rest.remove_prefix(size);
  }
  parts.tm_isdst = -1;
  if (rest.empty()) return (std::mktime(&parts) * 1000) + milliseconds;
  std::tm zone{};
  const char* const zone_end = strptime(rest.data(), " %z", &zone);
  if (zone_end == nullptr || *zone_end != '\0') return std::nullopt;
  return ((timegm(&parts) - zone.tm_gmtoff) * 1000) + milliseconds;
}

std::vector<const char*> date_formats(DateOrder order) {
  std::vector<const char*> formats{"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y",
                                   "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"};
  if (order == DateOrder::day_first)
    formats.insert(formats.end(), {"%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"});
  if (order == DateOrder::month_first)
    formats.insert(formats.end(), {"%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"});
  return formats;
}

}  // namespace

std::optional<std::int64_t> read_iso_time(std::string_view text) {
  if (text.size() > time_bytes_max) return std::nullopt;
  std::string copy(text);
  std::ranges::replace(copy, 'T', ' ');
  return time_in_format(copy, "%Y-%m-%d %H:%M:%S");
}

std::optional<std::int64_t> read_time(std::string_view text, DateOrder order) {
  if (const auto time = read_iso_time(text)) return time;
  if (text.size() > time_bytes_max) return std::nullopt;
  std::string copy = with_plain_spaces(std::string(text));
  if (copy.ends_with(" UTC") || copy.ends_with(" GMT")) copy.replace(copy.size() - 4, 4, "Z");
  for (const char* date : date_formats(order)) {
    std::tm parts{};
    if (strptime(copy.c_str(), date, &parts) == nullptr) continue;
    for (const char* clock : {" %H:%M:%S", " %H:%M", "", "T%H:%M:%S", "T%H:%M", "_%H-%M-%S",
                              " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S", ", %I:%M:%S %p"}) {
      if (const auto time = time_in_format(copy, concat(date, clock))) return time;
    }
  }
  for (const char* format :
       {"%Y%m%d-%H%M%S", "%Y%m%d_%H%M%S", "%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y"}) {
    if (const auto time = time_in_format(copy, format)) return time;
  }
  return std::nullopt;
}

std::optional<std::int64_t> time_of_number(double number) {
  for (const double milliseconds : {number * 1e3, number, number / 1e3, number / 1e6}) {
    if (milliseconds >= 1e12 && milliseconds < 1e13) return std::llround(milliseconds);
  }
  return std::nullopt;
}

std::optional<std::int64_t> date_of_number(double number) {
  // A spreadsheet counts days from 30 December 1899. These are the years 2000 to 2049.
  if (number >= 36'526 && number < 54'789) {
    const std::time_t seconds = std::llround((number - 25'569) * 86'400);
    std::tm parts{};
    gmtime_r(&seconds, &parts);
    parts.tm_isdst = -1;
    return std::mktime(&parts) * 1000;
  }
  if (number != std::floor(number) || number < 0 || number > 1e14) return std::nullopt;
  std::string digits = std::to_string(std::llround(number));
  const bool has_whole_fields = digits.size() == 8 || digits.size() == 12 || digits.size() == 14;
  if (!digits.starts_with("20") || !has_whole_fields) return std::nullopt;
  digits.resize(14, '0');
  return time_in_format(digits, "%Y%m%d%H%M%S");
}

}  // namespace waypost::store::imports
