#include "store/imports/source/cell_parsing.hpp"

#include <algorithm>
#include <array>

#include "store/base/text.hpp"

namespace waypost::store::imports {
namespace {

/// No-break, narrow no-break and thin spaces.
constexpr std::array<std::string_view, 3> wide_spaces{"\u00A0", "\u202F", "\u2009"};

/// The `take_` functions remove what they match from the start of `text`.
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
         std::ranges::any_of(wide_spaces, takes);
}

/// Rewrites a number as C would write it. Returns nothing if its thousands are wrongly grouped,
/// which is what tells `0,123` from `1,234`.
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

std::string_view strip_whitespace(std::string_view text) {
  for (std::size_t size = text.size() + 1; text.size() < size;) {
    size = text.size();
    text = trim(text);
    for (const std::string_view space : wide_spaces) {
      take_prefix(text, space);
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool is_missing(std::string_view text) {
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
  if (is_percentage) text = strip_whitespace(text.substr(0, text.size() - 1));
  const std::optional<std::string> plain = plain_form(text, decimal_mark);
  // Appending an exponent rounds once, where dividing by 100 would round twice.
  return plain ? parse_number<double>(*plain + (is_percentage ? "e-2" : "")) : std::nullopt;
}

std::string_view without_total(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  const std::size_t slash = text.find('/');
  const bool has_total = slash != std::string_view::npos &&
                         parse_number<std::uint64_t>(strip_whitespace(text.substr(slash + 1)));
  return has_total ? strip_whitespace(text.substr(0, slash)) : text;
}

}  // namespace waypost::store::imports
