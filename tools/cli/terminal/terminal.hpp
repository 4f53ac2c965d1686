#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What stdout can show.
namespace waypost::cli {

/// It is a terminal that can move its cursor.
bool is_screen();
/// It is such a terminal, and `NO_COLOR` is unset or empty.
bool has_colour();

/// `COLUMNS` and `LINES`, else the terminal's. Empty for a pipe or a file.
std::optional<std::size_t> screen_columns();
std::optional<std::size_t> screen_rows();

/// By their codes.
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

/// The text as it is, unless `has_colour`. It must be printable.
std::string styled(std::string_view text, Style style);

/// In columns.
std::size_t width_of(std::string_view text);
/// With its middle left out if it is wider, since the runs of a sweep differ at their ends.
std::string shortened(const std::string& text, std::size_t width);

}  // namespace waypost::cli
