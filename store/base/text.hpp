// Small functions on strings: joining, splitting, parsing and formatting numbers, and quoting for
// messages and shells. The rules for names and keys, and the stored words for modes, roles and
// states, are here too. Nothing depends on the locale. UTF-8 itself is in utf8.hpp, and reading a
// user's file is in text_reader.hpp.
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

#include "store/base/utf8.hpp"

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

/// Returns nothing unless all of `text` is one number that fits. A leading `+` is allowed.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const char* const first = text.data();
  const auto [end, error] = std::from_chars(first, first + text.size(), number);
  if (error != std::errc{} || end != first + text.size()) return std::nullopt;
  return number;
}

/// Returns the shortest text that reads back as `value`, or `NaN`, `Infinity` or `-Infinity`.
std::string format_double(double value);
/// Returns text such as "1 point" or "12,000 points". The plural is always made with an `s`.
std::string pluralize(std::uint64_t count, std::string_view noun);
/// Returns text such as "512 B" or "1.5 MiB", rounded down.
std::string format_bytes(std::uint64_t bytes);
/// Formats Unix milliseconds as local time, such as "2026-01-31 14:05:09".
std::string format_time(std::int64_t time_ms);
std::string zero_padded(std::uint64_t number, std::size_t width);

/// Only ASCII counts.
constexpr bool is_letter_or_digit(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9');
}

/// Removes spaces, tabs and line ends from both ends. The result points into `text`.
std::string_view trim(std::string_view text);
/// Returns the items of a list such as `a, b`, trimmed, and without empty ones. Each character of
/// `separators` ends an item. The items point into `text`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = ",");
/// Returns the Levenshtein distance in bytes, for suggesting a name in place of a mistyped one.
std::size_t edit_distance(std::string_view left, std::string_view right);
/// Returns the last line that is not empty, such as the exception under a traceback.
std::string last_line_of(std::string_view text);
/// Only ASCII letters change.
std::string lower_case(std::string_view text);
/// Replaces each no-break space, which text pasted from a web page often has, by a space.
std::string with_plain_spaces(std::string text);
/// Escapes control characters and invalid bytes, so that a terminal shows them and obeys none.
std::string escape_controls(std::string_view text);
/// Returns the first 80 bytes of `text`, escaped and in quotes, for use in a message.
std::string in_quotes(std::string_view text);
/// Returns `text` as one argument for a POSIX shell, in quotes only if it needs them.
std::string shell_quote(std::string_view text);

/// Whether `text` may name a metric, a parameter or a file: UTF-8 of 1 to `name_bytes_max` bytes.
bool is_name(std::string_view text) noexcept;
/// Throws `invalid` unless `is_name(name)`. `what` goes into the message, such as "metric name".
void check_name(std::string_view what, std::string_view name);

/// Whether `text` has the form of an experiment's key, which is 32 to 50 letters and digits.
bool is_key(std::string_view text);
/// Throws `invalid` unless `is_key(text)`.
void check_key(std::string_view text);

/// These words are stored in files, so they must not change.
std::string_view name_of(Mode mode);
std::string_view name_of(Role role);
std::string_view name_of(State state);
/// Each is the inverse of `name_of`. An unknown word throws `invalid`, with the list of choices.
Mode parse_mode(std::string_view text);
Role parse_role(std::string_view text);
State parse_state(std::string_view text);

}  // namespace waypost::store

namespace waypost {
using store::concat;  // All modules use it too often to qualify it.
}
