#include "tools/cli/viewing/canvas.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "store/base/utf8.hpp"

namespace waypost::cli {

void Canvas::draw_line(double from_x, double from_y, double to_x, double to_y, const Pen& pen) {
  // Unicode's bit for each dot of a cell, row by row.
  constexpr std::array<std::uint8_t, 8> bits{0x01, 0x08, 0x02, 0x10, 0x04, 0x20, 0x40, 0x80};
  const auto across = static_cast<double>((2 * columns_) - 1);
  const auto down = static_cast<double>((4 * rows_) - 1);
  const auto dots =
      std::lround(std::max(std::abs(to_x - from_x) * across, std::abs(to_y - from_y) * down)) + 1;
  for (long dot = 0; dot <= dots; ++dot) {
    const double share = static_cast<double>(dot) / static_cast<double>(dots);
    const auto x = static_cast<std::size_t>(std::lround(std::lerp(from_x, to_x, share) * across));
    const auto y =
        static_cast<std::size_t>(std::lround((1 - std::lerp(from_y, to_y, share)) * down));
    Dots& cell = cells_.at((y / 4 * columns_) + (x / 2));
    cell.bits |= bits[(y % 4 * 2) + (x % 2)];
    cell.pen = pen;
  }
}

std::string Canvas::row(std::size_t index) const {
  std::string text;
  std::string run;
  Style style = Style::plain;
  for (std::size_t column = 0; column < columns_; ++column) {
    const Dots& cell = cells_[(index * columns_) + column];
    if (cell.pen.style != style)
      text += styled(std::exchange(run, {}), std::exchange(style, cell.pen.style));
    if (cell.bits == 0 || cell.pen.letter != '\0') {
      run += cell.bits == 0 ? ' ' : cell.pen.letter;
    } else {
      run += store::encode_utf8(0x2800U + cell.bits);  // The Braille block starts at U+2800.
    }
  }
  run.erase(run.find_last_not_of(' ') + 1);
  return text + styled(run, style);
}

}  // namespace waypost::cli
