#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/terminal/terminal.hpp"

namespace waypost::cli {

/// How one line of a chart is told from the others.
struct Pen {
  Style style = Style::plain;
  /// Drawn in place of the dots, where colour cannot tell the lines apart.
  char letter = '\0';
};

/// Cells of two by four Braille dots. Places run from 0 to 1, from the lower left corner.
class Canvas {
 public:
  Canvas(std::size_t columns, std::size_t rows)
      : columns_(columns), rows_(rows), cells_(columns * rows) {}

  void draw_line(double from_x, double from_y, double to_x, double to_y, const Pen& pen);
  /// From the top.
  [[nodiscard]] std::string row(std::size_t index) const;

 private:
  struct Dots {
    std::uint8_t bits = 0;
    Pen pen;
  };

  std::size_t columns_;
  std::size_t rows_;
  std::vector<Dots> cells_;
};

}  // namespace waypost::cli
