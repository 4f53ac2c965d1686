#include "store/base/text.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <numeric>

#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"

namespace waypost::store {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"get_or_create", "create", "get"};
constexpr std::array<std::string_view, 2> role_names{"training", "evaluator"};
constexpr std::array<std::string_view, 6> state_names{"running",   "finished", "failed",
                                                      "preempted", "dead",     "unknown"};

template <typename Enum, std::size_t count>
Enum parse_enum(std::string_view what, const std::array<std::string_view, count>& names,
                std::string_view text) {
  std::string choices;
  for (std::size_t index = 0; index < count; ++index) {
    if (names[index] == text) return static_cast<Enum>(index);
    choices += concat(index == 0 ? "" : ", ", names[index]);
  }
  throw Error(ErrorKind::invalid,
              concat("unknown ", what, " ", in_quotes(text), "; use one of ", choices));
}

}  // namespace

std::string format_double(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  // JSON readers take "-0" for the integer zero, which has no sign.
  if (value == 0 && std::signbit(value)) return "-0.0";
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

std::string pluralize(std::uint64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return concat(digits, " ", noun, count == 1 ? "" : "s");
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < kibibyte) return concat(bytes, " B");
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes >= mebibyte && unit + 1 < units.size(); ++unit) bytes /= kibibyte;
  return concat(bytes / kibibyte, ".", bytes % kibibyte * 10 / kibibyte, " ", units[unit]);
}

std::string format_time(std::int64_t time_ms) {
  const std::time_t seconds = time_ms / 1000;
  std::tm parts{};
  localtime_r(&seconds, &parts);
  std::array<char, 64> buffer{};
  return {buffer.data(), std::strftime(buffer.data(), buffer.size(), "%Y-%m-%d %H:%M:%S", &parts)};
}

std::string zero_padded(std::uint64_t number, std::size_t width) {
  const std::string digits = std::to_string(number);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view whitespace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(whitespace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(whitespace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find_first_of(separators));
    if (!trim(item).empty()) items.push_back(trim(item));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
  }
  return items;
}

std::string last_line_of(std::string_view text) {
  text = trim(text);
  return std::string(text.substr(text.rfind('\n') + 1));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return lower;
}

std::string with_plain_spaces(std::string text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  for (std::size_t at = 0; (at = text.find(no_break_space, at)) != std::string::npos;) {
    text.replace(at, no_break_space.size(), " ");
  }
  return text;
}

std::string escape_controls(std::string_view text) {
  const auto is_plain = [](char character) { return character >= ' ' && character <= '~'; };
  std::string shown(text.begin(), std::ranges::find_if_not(text, is_plain));
  text.remove_prefix(shown.size());
  while (!text.empty()) {
    const std::size_t length = first_character_bytes(text);
    const auto lead = static_cast<unsigned char>(text[0]);
    // Some terminals obey the controls from U+0080 to U+009F too.
    const bool is_c1 = length == 2 && lead == 0xC2 && static_cast<unsigned char>(text[1]) < 0xA0;
    if (length == 0 || lead < 0x20 || lead == 0x7F || is_c1) {
      shown += "\\x" + to_hex(text.substr(0, 1));
      text.remove_prefix(1);
    } else {
      shown += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return shown;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t bytes_shown = 80;
  return concat("'", escape_controls(text.substr(0, bytes_shown)),
                text.size() > bytes_shown ? "...'" : "'");
}

std::string shell_quote(std::string_view text) {
  const auto is_plain = [](char character) {
    return is_letter_or_digit(character) ||
           std::string_view("/._-+=:@").find(character) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char character : text) word += character == '\'' ? "'\\''" : std::string(1, character);
  return word + "'";
}

bool is_name(std::string_view text) noexcept {
  return !text.empty() && text.size() <= name_bytes_max && is_utf8(text);
}

void check_name(std::string_view what, std::string_view name) {
  if (name.empty())
    throw Error(ErrorKind::invalid, concat("the ", what, " is empty; give at least one character"));
  if (name.size() > name_bytes_max) {
    throw Error(ErrorKind::invalid, concat("the ", what, " ", in_quotes(name), " has ", name.size(),
                                           " bytes; shorten it to the limit of ", name_bytes_max));
  }
  if (!is_utf8(name)) {
    throw Error(ErrorKind::invalid,
                concat("the ", what, " ", in_quotes(name), " is not UTF-8; convert it to UTF-8"));
  }
}

bool is_key(std::string_view text) {
  return text.size() >= 32 && text.size() <= 50 && std::ranges::all_of(text, is_letter_or_digit);
}

void check_key(std::string_view text) {
  if (is_key(text)) return;
  throw Error(ErrorKind::invalid,
              concat(in_quotes(text), " is not a key, which is 32 to 50 letters and digits; ",
                     "`waypost key TEXT` makes one from any text"));
}

std::string_view name_of(Mode mode) { return mode_names.at(static_cast<std::size_t>(mode)); }
std::string_view name_of(Role role) { return role_names.at(static_cast<std::size_t>(role)); }
std::string_view name_of(State state) { return state_names.at(static_cast<std::size_t>(state)); }
Mode parse_mode(std::string_view text) { return parse_enum<Mode>("mode", mode_names, text); }
Role parse_role(std::string_view text) { return parse_enum<Role>("role", role_names, text); }
State parse_state(std::string_view text) { return parse_enum<State>("state", state_names, text); }

std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : left) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 0; at < right.size(); ++at) {
      const std::size_t replaced = diagonal + (character == right[at] ? 0 : 1);
      diagonal = row[at + 1];
      row[at + 1] = std::min({replaced, row[at] + 1, diagonal + 1});
    }
  }
  return row.back();
}

}  // namespace waypost::store
