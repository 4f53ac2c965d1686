#include "tools/cli/terminal/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"

namespace waypost::cli {
namespace {

std::optional<std::size_t> screen_size(const char* variable, unsigned short winsize::* side) {
  const auto given = store::parse_number<std::uint16_t>(store::get_env(variable));
  if (given > 0) return *given;
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.*side == 0) return std::nullopt;
  return size.*side;
}

}  // namespace

bool is_screen() { return isatty(STDOUT_FILENO) != 0 && store::get_env("TERM") != "dumb"; }

bool has_colour() {
  static const bool has = is_screen() && store::get_env("NO_COLOR").empty();
  return has;
}

std::optional<std::size_t> screen_columns() { return screen_size("COLUMNS", &winsize::ws_col); }
std::optional<std::size_t> screen_rows() { return screen_size("LINES", &winsize::ws_row); }

std::string styled(std::string_view text, Style style) {
  if (style == Style::plain || text.empty() || !has_colour()) return std::string(text);
  return concat("\x1b[", static_cast<int>(style), "m", text, "\x1b[0m");
}

std::size_t width_of(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text.size();
  // fmt knows the widths, and shows them only by how much it pads.
  const std::size_t columns = text.size();
  return columns - (fmt::formatted_size("{:{}}", text, columns) - text.size());
}

std::string shortened(const std::string& text, std::size_t width) {
  if (width_of(text) <= width) return text;
  std::vector<std::string_view> characters;
  store::for_each_character(text, [&](std::string_view one) { characters.push_back(one); });
  std::string start;
  std::string end;
  std::size_t used = 1;  // The ellipsis takes one column.
  for (std::size_t taken = 0; taken < characters.size(); ++taken) {
    const bool is_from_start = taken % 2 == 0;
    const std::string_view next =
        characters[is_from_start ? taken / 2 : characters.size() - 1 - (taken / 2)];
    used += width_of(next);
    if (used > width) break;
    is_from_start ? start.append(next) : end.insert(0, next);
  }
  return start + "…" + end;
}

}  // namespace waypost::cli
