// Lays out a line chart for the terminal, with its axes and legend. plot.cpp chooses the lines, and
// canvas.hpp draws their dots.
#pragma once

#include <string>
#include <vector>

#include "tools/query/downsampled_series.hpp"

namespace waypost::cli {

struct ChartLine {
  /// The line's name in the legend.
  std::string label{};
  query::DownsampledSeries downsampled{};
  /// The last value, formatted for the legend.
  std::string last{};
  /// If this is given, the legend has it in place of the last and the extreme values.
  std::string remarks{};
  /// The time that is 0 for this line on the axis of time.
  std::int64_t start_ms = 0;
  bool is_diverged = false;
  /// If the line runs off the scale, this is the range of values that must be in sight.
  std::optional<std::pair<double, double>> shown{};
};

struct ChartShape {
  /// The width of the whole chart, which must be at least 20.
  std::size_t columns = 0;
  /// The height without the title, the axis and the legend, which must be at least 2.
  std::size_t rows = 0;
  query::Axis axis = query::Axis::step;
  bool is_logarithmic = false;
  /// If this is given, it names the axis, and the lines' positions are in their epochs.
  std::string x_name{};
  std::optional<double> y_min{};
  std::optional<double> y_max{};
};

/// Returns the chart as lines of text, each with its newline. Control characters in names are
/// escaped.
std::string draw_chart(const std::string& title, const std::vector<ChartLine>& lines,
                       const ChartShape& shape);

}  // namespace waypost::cli
