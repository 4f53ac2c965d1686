// Makes the lines of one chart of `waypost plot`: one for each experiment, or one for each group.
// plot.cpp chooses the charts. A line has a form for the terminal and one for JSON, from which
// agent/python/waypost/_figures.py draws a figure.
#pragma once

#include <vector>

#include "store/read/series_names.hpp"
#include "tools/cli/viewing/chart_text.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/query/compare/groups.hpp"

namespace waypost::cli {

/// For each experiment, its series of one metric, with the lowest rank first.
using SeriesOfEach = std::vector<std::vector<store::NamedSeries>>;

struct ChartLines {
  std::vector<ChartLine> drawn;
  /// An object for each of `drawn`, or null for a line whose experiments lack the metric.
  std::vector<Json> objects;
  /// The axis of groups, for `ChartShape`.
  std::string x_name;
};

/// Draws the real points of each experiment, against steps or the time since it began.
ChartLines lines_of_experiments(std::vector<store::Experiment>& experiments,
                                const std::vector<std::string>& labels, const SeriesOfEach& series,
                                const PlotArguments& arguments, const ChartShape& shape);

/// Draws the centre of each group, against any axis. The groups' keys must be among `experiments`.
/// Throws `not_found` if no point has a position on the axis.
ChartLines lines_of_groups(std::vector<store::Experiment>& experiments,
                           const query::Comparison& comparison, const SeriesOfEach& series,
                           const PlotArguments& arguments, const ChartShape& shape);

}  // namespace waypost::cli
