#pragma once

#include <string>
#include <vector>

#include "tools/query/downsampled_series.hpp"

namespace waypost::cli {

struct ChartLine {
  /// What the legend calls it.
  std::string label;
  query::DownsampledSeries trace;
  /// As the legend gives it.
  std::string last;
  /// Where its axis of time begins.
  std::int64_t start_ms = 0;
};

struct ChartShape {
  /// Of the whole.
  std::size_t columns = 0;
  /// Without the title, the axis and the legend.
  std::size_t rows = 0;
  query::Axis axis = query::Axis::step;
  bool is_logarithmic = false;
};

/// Rows of text, each with its end.
std::string draw_chart(const std::string& title, const std::vector<ChartLine>& lines,
                       const ChartShape& shape);

}  // namespace waypost::cli
