// Draws lines in Braille characters, for the charts of `waypost plot`. The caller scales the data
// and adds the axes and the legend.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/terminal/terminal.hpp"

namespace waypost::cli {

/// Says how one line of a chart differs from the others.
struct Pen {
  Style style = Style::plain;
  /// If set, this letter is drawn in place of the dots, for output without colour.
  char letter = '\0';
};

/// A grid of character cells, each with two by four dots.
class Canvas {
 public:
  Canvas(std::size_t columns, std::size_t rows)
      : columns_(columns), rows_(rows), cells_(columns * rows) {}

  /// Coordinates must lie from 0 to 1, and start in the lower left corner. A cell that several
  /// lines cross has all their dots, and the pen of the last.
  void draw_line(double from_x, double from_y, double to_x, double to_y, const Pen& pen);
  /// Returns one row as styled text, without trailing spaces. Row 0 is the top.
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
