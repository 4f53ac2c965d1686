// What stdout can show: its size, its colours, and how wide a text is on it. Tables and plots use
// these to fit the screen. Nothing here prints, which is the job of output.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace waypost::cli {

/// Whether stdout is a terminal that can move its cursor.
bool is_screen();
/// Whether stdout is such a terminal, and `NO_COLOR` is unset or empty.
bool has_colour();

/// These return `COLUMNS` and `LINES` if set, and else the terminal's size. For a pipe or a file
/// without those variables, they return nothing.
std::optional<std::size_t> screen_columns();
std::optional<std::size_t> screen_rows();

/// Each value is the style's ANSI code.
enum class Style : std::uint8_t {
  plain = 0,
  bold = 1,
  faint = 2,
  red = 31,
  green = 32,
  yellow = 33,
  blue = 34,
  magenta = 35,
  cyan = 36
};

/// Wraps the text in the style's escape sequences if `has_colour`. The caller must have escaped any
/// control characters in the text.
std::string styled(std::string_view text, Style style);

/// Returns the number of columns that UTF-8 text takes, in which a wide character counts twice.
std::size_t width_of(std::string_view text);
/// Replaces the middle of a text that is wider than `width` by an ellipsis. Both ends stay, since
/// the names of a sweep's runs differ there.
std::string shortened(const std::string& text, std::size_t width);

}  // namespace waypost::cli
