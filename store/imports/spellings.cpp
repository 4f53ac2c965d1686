#include "store/imports/spellings.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "store/text.hpp"

namespace waypost::store::imports {
namespace {

/// No-break, narrow no-break and thin spaces.
constexpr std::array<std::string_view, 3> wide_blanks{"\u00A0", "\u202F", "\u2009"};

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_group_mark(std::string_view& text, char decimal_mark) {
  const auto takes = [&](std::string_view mark) { return take_prefix(text, mark); };
  return takes(decimal_mark == '.' ? "," : ".") || takes(" ") || takes("'") || takes("\u2019") ||
         std::ranges::any_of(wide_blanks, takes);
}

/// The same number as C writes it, if its thousands are grouped rightly.
std::optional<std::string> plain_form(std::string_view text, char decimal_mark) {
  std::string plain = take_prefix(text, "-") || take_prefix(text, "\u2212") ? "-" : "";
  if (plain.empty()) take_prefix(text, "+");
  const std::string_view lead = take_digits(text);
  plain += lead;
  while (take_group_mark(text, decimal_mark)) {
    const std::string_view group = take_digits(text);
    if (group.size() != 3 || lead.empty() || lead.size() > 3 || lead[0] == '0') return std::nullopt;
    plain += group;
  }
  if (take_prefix(text, {&decimal_mark, 1})) plain += '.';
  if (text.find_first_of(".,") != std::string_view::npos) return std::nullopt;
  return plain.append(text);
}

}  // namespace

std::string_view bare(std::string_view text) {
  for (std::size_t size = text.size() + 1; text.size() < size;) {
    size = text.size();
    text = trim(text);
    for (const std::string_view blank : wide_blanks) {
      take_prefix(text, blank);
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

bool is_gap(std::string_view text) {
  constexpr std::array<std::string_view, 9> words{"na",   "n/a", "#n/a",   "<na>",  "null",
                                                  "none", "-",   "\u2013", "\u2014"};
  return text.empty() || (text.size() <= 4 && std::ranges::count(words, lower_case(text)) > 0);
}

std::optional<double> read_number(std::string_view text, char decimal_mark) {
  if (decimal_mark == '.' || text.find('.') == std::string_view::npos) {
    if (const auto number = parse_number<double>(text)) return number;
  }
  if (const std::string word = lower_case(text.substr(0, 6)); word == "true" || word == "false")
    return word == "true" ? 1 : 0;
  const bool is_percentage = text.ends_with('%');
  if (is_percentage) text = bare(text.substr(0, text.size() - 1));
  const std::optional<std::string> plain = plain_form(text, decimal_mark);
  return plain ? parse_number<double>(*plain + (is_percentage ? "e-2" : "")) : std::nullopt;
}

std::optional<std::int64_t> read_time(std::string_view text) {
  if (text.size() > 40) return std::nullopt;
  std::string copy(text);
  std::ranges::replace(copy, 'T', ' ');
  std::tm parts{};
  const char* const end = strptime(copy.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
  if (end == nullptr || parts.tm_year < 70) return std::nullopt;
  std::string_view rest = end;
  std::int64_t milliseconds = 0;
  if (take_prefix(rest, ".") || take_prefix(rest, ","))
    milliseconds = parse_number<int>(concat(take_digits(rest), "000").substr(0, 3)).value();
  parts.tm_isdst = -1;
  if (rest.empty()) return (std::mktime(&parts) * 1000) + milliseconds;
  std::tm zone{};
  const char* const zone_end = strptime(rest.data(), " %z", &zone);
  if (zone_end == nullptr || *zone_end != '\0') return std::nullopt;
  return ((timegm(&parts) - zone.tm_gmtoff) * 1000) + milliseconds;
}

std::optional<std::int64_t> time_of_number(double number) {
  for (const double milliseconds : {number * 1e3, number, number / 1e3, number / 1e6}) {
    if (milliseconds >= 1e12 && milliseconds < 1e13) return std::llround(milliseconds);
  }
  return std::nullopt;
}

}  // namespace waypost::store::imports
