#include "tools/cli/viewing/chart_lines.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "store/base/text.hpp"
#include "store/read/health.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/cli/viewing/in_parallel.hpp"
#include "tools/query/compare/curves.hpp"

namespace waypost::cli {
namespace {

std::size_t buckets_for(const PlotArguments& arguments, const ChartShape& shape) {
  return arguments.wants_data() ? arguments.width.value_or(1000) : 2 * shape.columns;
}

/// Gives a curve the form of a series that is ordered by epoch, whose positions may be fractions.
query::DownsampledSeries as_series(const query::GroupCurve& curve, bool is_only_positive) {
  query::DownsampledSeries series{.ordering = store::Ordering::epoch};
  for (std::size_t index = 0; index < curve.x.size(); ++index) {
    const query::Sample sample{.value = curve.center[index], .epoch = curve.x[index]};
    if (!std::isfinite(sample.value)) {
      series.non_finite.samples.push_back(sample);
    } else if (sample.value > 0 || !is_only_positive) {
      series.line.samples.push_back(sample);
    }
  }
  return series;
}

/// The figure is that of the last position which all of the group's runs reach.
std::string remarks_on(const query::GroupCurve& curve, const query::Group& group) {
  if (curve.count == 0) return "no point to draw";
  const auto fullest = std::ranges::max_element(curve.runs.rbegin(), curve.runs.rend());
  const auto last = static_cast<std::size_t>(curve.runs.rend() - fullest) - 1;
  std::string text = concat(rounded(curve.center[last]));
  if (curve.low[last] < curve.high[last])
    text += concat(" (", rounded(curve.low[last]), " to ", rounded(curve.high[last]), ")");
  text += concat(" at ", rounded(curve.x[last]), "  ", store::pluralize(*fullest, "run"));
  if (curve.runs.back() < *fullest) text += concat(", then ", curve.runs.back());
  return group.diverged > 0 ? concat(text, "  ", group.diverged, " diverged") : text;
}

struct Extent {
  void add(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  [[nodiscard]] double length_with(const ChartLine& line) const {
    Extent both = *this;
    for (const query::Sample& sample : line.downsampled.line.samples) both.add(sample.value);
    return both.high - both.low;
  }

  double low = HUGE_VAL;
  double high = -HUGE_VAL;
};

/// Returns where the lines that have not diverged begin and end, and nine tenths of their points
/// lie.
Extent usual_extent(const std::vector<ChartLine>& lines) {
  Extent usual;
  for (const ChartLine& line : lines) {
    std::vector<double> values;
    for (const query::Sample& sample : line.downsampled.line.samples)
      values.push_back(sample.value);
    if (line.is_diverged || values.empty()) continue;
    for (const double end : {values.front(), values.back()}) usual.add(end);
    std::ranges::sort(values);
    usual.add(values[values.size() / 20]);
    usual.add(values[values.size() - 1 - (values.size() / 20)]);
  }
  return usual;
}

/// A line is left off the scale if it would squeeze the usual values into a fifth of the height,
/// unless every line would. The viewer has the same rule, in tools/ui/assets/charts/figure.js.
void mark_off_scale(ChartLines& lines) {
  const Extent usual = usual_extent(lines.drawn);
  const auto squeezes = [&](const ChartLine& line) {
    return usual.low < usual.high && usual.length_with(line) > 5 * (usual.high - usual.low);
  };
  const bool is_any_left = std::ranges::any_of(lines.drawn, [&](const ChartLine& line) {
    return !line.downsampled.line.samples.empty() && !squeezes(line);
  });
  for (std::size_t index = 0; index < lines.drawn.size(); ++index) {
    ChartLine& line = lines.drawn[index];
    if (is_any_left && squeezes(line)) line.shown = {usual.low, usual.high};
    if (lines.objects[index].is_null()) continue;
    lines.objects[index].update(
        {{"label", line.label}, {"shown", store::value_or_null(line.shown)}});
  }
}

}  // namespace

ChartLines lines_of_experiments(std::vector<store::Experiment>& experiments,
                                const std::vector<std::string>& labels, const SeriesOfEach& series,
                                const PlotArguments& arguments, const ChartShape& shape) {
  ChartLines lines;
  for (std::size_t index = 0; index < experiments.size(); ++index) {
    store::Experiment& experiment = experiments[index];
    const std::span<const store::NamedSeries> ranks = series[index];
    if (ranks.empty()) {
      lines.drawn.push_back(
          {.label = labels[index], .downsampled = {.ordering = store::Ordering::point}});
      lines.objects.emplace_back();
      continue;
    }
    const bool is_diverged = store::health_of(experiment).kind == store::Health::Kind::diverged;
    for (const auto& [key, metric] : ranks.first(arguments.per_rank ? ranks.size() : 1)) {
      const query::DownsampleRequest request{.key = key,
                                             .axis = shape.axis,
                                             .from = arguments.from,
                                             .to = arguments.to,
                                             .buckets = buckets_for(arguments, shape),
                                             .is_only_positive = shape.is_logarithmic};
      const query::DownsampledSeries downsampled = query::downsample(experiment, request);
      const Json last = store::last_value_of(downsampled.statistics, experiment.history());
      lines.drawn.push_back(
          {.label = labels[index] +
                    (arguments.per_rank || key.rank != 0 ? concat(" rank ", key.rank) : ""),
           .downsampled = downsampled,
           .last = rounded_cell_of(last),
           .start_ms = experiment.creation().created_ms,
           .is_diverged = is_diverged || downsampled.non_finite.count > 0});
      lines.objects.push_back(to_json(downsampled, request));
      lines.objects.back().update({{"key", experiment.key()},
                                   {"created", experiment.creation().created_ms},
                                   {"metric", metric},
                                   {"last", last},
                                   {"name", key.name},
                                   {"context", store::text_or_null(key.context)},
                                   {"rank", key.rank},
                                   {"diverged", lines.drawn.back().is_diverged ? 1 : 0}});
    }
    experiment.segments().close_files();
  }
  mark_off_scale(lines);
  return lines;
}

ChartLines lines_of_groups(std::vector<store::Experiment>& experiments,
                           const query::Comparison& comparison, const SeriesOfEach& series,
                           const PlotArguments& arguments, const ChartShape& shape) {
  const query::CurveRequest request{.x = shape.x_name,
                                    .from = arguments.from,
                                    .to = arguments.to,
                                    .buckets = buckets_for(arguments, shape),
                                    .center = query::parse_center(arguments.center),
                                    .band = query::parse_band(arguments.band)};
  std::map<std::string, std::size_t> indexes;
  for (const store::Experiment& one : experiments) indexes.emplace(one.key(), indexes.size());
  std::vector<query::RunCurve> read(experiments.size());
  in_parallel(read.size(), [&](std::size_t index) {
    if (series[index].empty()) return;
    read[index] = query::read_curve(experiments[index], series[index].front().key, request);
    experiments[index].segments().close_files();
  });
  ChartLines lines;
  std::string metric;
  std::size_t with_points = 0;
  for (const query::Group& group : comparison.groups) {
    std::vector<query::RunCurve> curves;
    bool counts_epochs = request.x == "step";
    for (const std::string& key : group.keys) {
      const std::size_t index = indexes.at(key);
      if (series[index].empty()) continue;
      const store::Experiment& experiment = experiments[index];
      const store::NamedSeries& own = series[index].front();
      metric = own.name;
      counts_epochs &=
          store::ordering_of(experiment.history().series.at(own.key)) == store::Ordering::epoch;
      curves.push_back(std::move(read[index]));
    }
    const query::GroupCurve curve = query::join_curves(curves, request);
    with_points += curve.count;
    ChartLine& line =
        lines.drawn.emplace_back(ChartLine{.label = group.label,
                                           .downsampled = as_series(curve, shape.is_logarithmic),
                                           .remarks = remarks_on(curve, group)});
    line.is_diverged = group.diverged > 0 || !line.downsampled.non_finite.samples.empty();
    lines.objects.emplace_back();
    if (curve.count == 0 || !arguments.wants_data()) continue;
    (lines.objects.back() = to_json(curve))
        .update({{"metric", metric},
                 {"x_name", counts_epochs ? "epoch" : request.x},
                 {"group", query::values_json(comparison, group)},
                 {"keys", group.keys},
                 {"diverged", group.diverged}});
  }
  if (with_points == 0 && request.x != "step" && !arguments.follow && !arguments.metrics.empty()) {
    throw Error(ErrorKind::not_found,
                concat("no point of ", store::in_quotes(metric), " has a position on the axis ",
                       store::in_quotes(request.x),
                       "; give step, epoch, time, or a metric that is logged over the same steps"));
  }
  mark_off_scale(lines);
  return lines;
}

}  // namespace waypost::cli
