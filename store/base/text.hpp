#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <waypost/types.hpp>

namespace waypost::store {

/// Joins strings, paths and integers.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto add = [&text]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else if constexpr (std::is_same_v<Part, std::filesystem::path>) {
      text += part.native();
    } else {
      text += part;
    }
  };
  (add(parts), ...);
  return text;
}

/// Empty unless all of `text` is one number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const char* const first = text.data();
  const auto [end, error] = std::from_chars(first, first + text.size(), number);
  if (error != std::errc{} || end != first + text.size()) return std::nullopt;
  return number;
}

/// The shortest text that reads back as `value`, or `NaN`, `Infinity` or `-Infinity`.
std::string format_double(double value);
/// "1 point", "12,000 points".
std::string pluralize(std::uint64_t count, std::string_view noun);
std::string format_bytes(std::uint64_t bytes);
/// Local time, to the second.
std::string format_time(std::int64_t time_ms);
std::string zero_padded(std::uint64_t number, std::size_t width);

/// In ASCII, whatever the locale.
constexpr bool is_letter_or_digit(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9');
}

std::string_view trim(std::string_view text);
/// Such as the exception under a traceback.
std::string last_line_of(std::string_view text);
std::string lower_case(std::string_view text);
/// Text that was pasted from a web page has no-break spaces.
std::string with_plain_spaces(std::string text);
bool is_utf8(std::string_view text) noexcept;
/// Pieces of `bytes_max` at most, cut between characters. Empty text has none.
std::vector<std::string_view> split_utf8(std::string_view text, std::size_t bytes_max);
/// Escapes control characters and invalid bytes, so that a terminal shows them and obeys none.
std::string escape_controls(std::string_view text);
/// The start of `text`, printable and in quotes, for a message.
std::string in_quotes(std::string_view text);
std::string shell_quote(std::string_view text);

/// A text file's content as UTF-8, whether it was saved with a byte-order mark or as UTF-16.
std::string decode_text_file(std::string bytes);

/// UTF-8 of 1 to `name_bytes_max` bytes.
bool is_name(std::string_view text) noexcept;
/// Throws `invalid` unless `is_name(name)`. `what` says what it is the name of.
void check_name(std::string_view what, std::string_view name);

/// 32 to 50 letters and digits.
bool is_key(std::string_view text);
void check_key(std::string_view text);

std::string_view name_of(Mode mode);
std::string_view name_of(Role role);
std::string_view name_of(State state);
Mode parse_mode(std::string_view text);
Role parse_role(std::string_view text);
State parse_state(std::string_view text);

}  // namespace waypost::store
