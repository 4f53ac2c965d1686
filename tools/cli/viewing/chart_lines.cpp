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
std::string remarks_on(const query::GroupCurve& curve, std::size_t diverged) {
  if (curve.x.empty()) return "no point to draw";
  const auto fullest = std::ranges::max_element(curve.runs.rbegin(), curve.runs.rend());
  const auto last = static_cast<std::size_t>(curve.runs.rend() - fullest) - 1;
  std::string text = concat(rounded(curve.center[last]));
  if (curve.low[last] < curve.high[last])
    text += concat(" (", rounded(curve.low[last]), " to ", rounded(curve.high[last]), ")");
  text += concat(" at ", rounded(curve.x[last]), "  ", store::pluralize(*fullest, "run"));
  if (curve.runs.back() < *fullest) text += concat(", then ", curve.runs.back());
  return diverged > 0 ? concat(text, "  ", diverged, " diverged") : text;
}

bool has_blown_up(std::string_view name, const query::RunCurve& curve) {
  if (curve.points.empty()) return false;
  const auto [lowest, highest] =
      std::ranges::minmax(curve.points, {}, &query::RunCurve::Point::value);
  return query::has_blown_up(name, curve.points.back().value, lowest.value, highest.value);
}

/// A series that has only epochs cannot share an axis of steps, so all are then drawn by epoch.
std::string axis_for(const std::vector<store::Experiment>& experiments, const SeriesOfEach& series,
                     const std::string& wanted) {
  for (std::size_t index = 0; wanted == "step" && index < series.size(); ++index) {
    if (series[index].empty()) continue;
    const auto& chunks = experiments[index].history().series.at(series[index].front().key);
    if (store::ordering_of(chunks) == store::Ordering::epoch) return "epoch";
  }
  return wanted;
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
    values.reserve(line.downsampled.line.samples.size());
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
      const store::SeriesStatistics& figures = downsampled.statistics;
      const Json last = store::last_value_of(figures, experiment.history());
      lines.drawn.push_back(
          {.label = labels[index] +
                    (arguments.per_rank || key.rank != 0 ? concat(" rank ", key.rank) : ""),
           .downsampled = downsampled,
           .last = rounded_cell_of(last),
           .start_ms = experiment.creation().created_ms,
           .is_diverged =
               is_diverged || downsampled.non_finite.count > 0 ||
               (!figures.is_last_text &&
                query::has_blown_up(metric, figures.last.value_or(0), figures.minimum.value_or(0),
                                    figures.maximum.value_or(0)))});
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
  ChartLines lines{
      .drawn = {}, .objects = {}, .x_name = axis_for(experiments, series, arguments.x)};
  const query::CurveRequest request{.x = lines.x_name,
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
  std::string metric;
  std::size_t with_points = 0;
  for (const query::Group& group : comparison.groups) {
    std::vector<query::RunCurve> curves;
    std::size_t blown_up = 0;
    for (const std::string& key : group.keys) {
      const std::size_t index = indexes.at(key);
      if (series[index].empty()) continue;
      metric = series[index].front().name;
      blown_up += has_blown_up(metric, read[index]) ? 1U : 0U;
      curves.push_back(std::move(read[index]));
    }
    const std::size_t diverged = std::max(group.diverged, blown_up);
    const query::GroupCurve curve = query::join_curves(curves, request);
    with_points += curve.count;
    ChartLine& line =
        lines.drawn.emplace_back(ChartLine{.label = group.label,
                                           .downsampled = as_series(curve, shape.is_logarithmic),
                                           .remarks = remarks_on(curve, diverged)});
    line.is_diverged = diverged > 0 || !line.downsampled.non_finite.samples.empty();
    lines.objects.emplace_back();
    if (curve.x.empty() || !arguments.wants_data()) continue;
    (lines.objects.back() = to_json(curve))
        .update({{"metric", metric},
                 {"x_name", request.x},
                 {"group", query::values_json(comparison, group)},
                 {"keys", group.keys},
                 {"diverged", diverged}});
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
