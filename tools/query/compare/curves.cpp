#include "tools/query/compare/curves.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "store/base/text.hpp"
#include "store/read/series_names.hpp"
#include "store/read/series_order.hpp"
#include "tools/query/compare/statistics.hpp"

namespace waypost::query {
namespace {

using CurvePoints = std::vector<RunCurve::Point>;

double bucket_of(double x, double width) { return width == 0 ? x : std::floor(x / width); }

/// Averages the points of each bucket. They must be in the order of x.
CurvePoints averaged(const CurvePoints& points, double width) {
  CurvePoints means;
  for (auto next = points.begin(); next != points.end();) {
    const RunCurve::Point first = *next;
    const double bucket = bucket_of(first.x, width);
    RunCurve::Point sum{.count = 0};
    for (; next != points.end() && bucket_of(next->x, width) == bucket; ++next) {
      sum.x += (next->x - first.x) * next->count;
      sum.value += next->value * next->count;
      sum.count += next->count;
    }
    means.push_back({first.x + (sum.x / sum.count), sum.value / sum.count, sum.count});
  }
  return means;
}

/// Returns 0 if the points have few enough positions. Otherwise the width is a power of two, so
/// that a group's buckets are made of whole buckets of each of its runs.
double width_for(const CurvePoints& points, std::size_t buckets, double width_min) {
  std::size_t distinct = 1;
  for (std::size_t index = 1; index < points.size() && distinct <= buckets; ++index)
    distinct += points[index].x != points[index - 1].x ? 1U : 0U;
  if (distinct <= buckets && width_min == 0) return 0;
  const double first = points.front().x;
  const double last = points.back().x;
  const auto count = static_cast<double>(buckets);
  double width = std::max({width_min, std::numeric_limits<double>::min(),
                           std::exp2(std::floor(std::log2((last / count) - (first / count))))});
  while (bucket_of(last, width) - bucket_of(first, width) >= count) width *= 2;
  return width;
}

/// Returns the value on the straight line between the points on either side, if there are both.
std::optional<double> value_at(const CurvePoints& points, double x) {
  const auto after = std::ranges::lower_bound(points, x, {}, &RunCurve::Point::x);
  if (after != points.end() && after->x == x) return after->value;
  if (after == points.end() || after == points.begin()) return std::nullopt;
  const RunCurve::Point& before = *std::prev(after);
  return before.value + ((after->value - before.value) * ((x - before.x) / (after->x - before.x)));
}

/// Turns a time into the seconds for which any attempt had run by then.
class RunningTime {
 public:
  explicit RunningTime(const store::History& history) {
    std::vector<std::pair<std::int64_t, std::int64_t>> spans;
    for (const store::Attempt& one : history.attempts) {
      if (!one.is_maintenance()) spans.emplace_back(one.start_ms, one.last_seen_ms);
    }
    std::ranges::sort(spans);
    std::int64_t until = 0;
    std::int64_t idle = 0;
    for (const auto& [start, end] : spans) {
      if (start > until) idle_before_.emplace_back(start, idle += start - until);
      until = std::max(until, end);
    }
  }

  [[nodiscard]] double seconds_at(std::int64_t time_ms) const {
    const auto next = std::ranges::upper_bound(idle_before_, time_ms, {}, &Pause::first);
    if (next == idle_before_.begin()) return 0;
    return static_cast<double>(time_ms - std::prev(next)->second) / 1000;
  }

 private:
  /// The end of a pause, and the milliseconds from 1970 until then in which no attempt ran.
  using Pause = std::pair<std::int64_t, std::int64_t>;
  std::vector<Pause> idle_before_;
};

/// Returns the numbers of the default view for which `x_of` gives a position.
template <typename Position>
CurvePoints points_by(store::Experiment& experiment, const store::SeriesKey& key,
                      const Position& x_of) {
  CurvePoints points;
  store::OrderedPoints ordered(experiment.cursor(key));
  while (const store::Point* const point = ordered.next()) {
    const std::optional<double> x = x_of(*point);
    if (x && !point->has(store::is_text)) points.push_back({*x, point->value});
  }
  return points;
}

CurvePoints points_by_epoch(store::Experiment& experiment, const store::SeriesKey& key) {
  return points_by(experiment, key, [](const store::Point& point) {
    return point.has(store::has_epoch) ? std::optional(point.epoch) : std::nullopt;
  });
}

CurvePoints points_by_step(store::Experiment& experiment, const store::SeriesKey& key) {
  if (store::ordering_of(experiment.history().series.at(key)) == store::Ordering::epoch)
    return points_by_epoch(experiment, key);
  const Curve curve = experiment.curve(key);
  CurvePoints points(curve.steps.size());
  for (std::size_t index = 0; index < points.size(); ++index)
    points[index] = {static_cast<double>(curve.steps[index]), curve.values[index]};
  return points;
}

/// A point's position is the other metric's value at its step.
CurvePoints points_by_metric(store::Experiment& experiment, const store::SeriesKey& key,
                             std::string_view name) {
  const store::History& history = experiment.history();
  const std::vector<store::NamedSeries> all = store::named_series(history);
  store::SeriesLookup lookup{std::string(name)};
  lookup.consider(all);
  if (!lookup.is_known()) return {};
  lookup.require();
  const store::SeriesKey& axis = lookup.find(all).front()->key;
  if (store::ordering_of(history.series.at(axis)) != store::ordering_of(history.series.at(key)))
    return {};
  const CurvePoints positions = averaged(points_by_step(experiment, axis), 0);
  CurvePoints points;
  for (const RunCurve::Point& point : points_by_step(experiment, key)) {
    if (const std::optional<double> x = value_at(positions, point.x))
      points.push_back({*x, point.value});
  }
  return points;
}

CurvePoints points_on(std::string_view x, store::Experiment& experiment,
                      const store::SeriesKey& key) {
  constexpr std::string_view metric_prefix = "metric:";
  if (x == "step") return points_by_step(experiment, key);
  if (x == "time") {
    const RunningTime clock(experiment.history());
    return points_by(experiment, key,
                     [&](const store::Point& point) { return clock.seconds_at(point.time_ms); });
  }
  // Some frameworks log the epoch as a metric.
  if (x == "epoch") {
    if (CurvePoints points = points_by_epoch(experiment, key); !points.empty()) return points;
  }
  return points_by_metric(experiment, key,
                          x.substr(x.starts_with(metric_prefix) ? metric_prefix.size() : 0));
}

/// Appends the centre and the band of the runs' values at one position.
void add_position(GroupCurve& group, double x, std::vector<double>& values,
                  const CurveRequest& request) {
  const MeanAndDeviation figures(values);
  const std::size_t count = values.size();
  double center = figures.mean;
  if (std::isfinite(center)) std::ranges::sort(values);
  if (std::isfinite(center) && request.center == Center::median)
    center = std::midpoint(values[(count - 1) / 2], values[count / 2]);
  double spread = request.band == Band::none ? 0 : figures.deviation;
  if (request.band == Band::standard_error) spread /= std::sqrt(static_cast<double>(count));
  const bool is_range = request.band == Band::range && std::isfinite(center);
  group.x.push_back(x);
  group.center.push_back(center);
  group.low.push_back(is_range ? values.front() : center - spread);
  group.high.push_back(is_range ? values.back() : center + spread);
  group.runs.push_back(count);
}

}  // namespace

Center parse_center(std::string_view word) {
  if (word == "mean") return Center::mean;
  if (word == "median") return Center::median;
  throw Error(ErrorKind::invalid, concat(store::in_quotes(word), " is not mean or median"));
}

Band parse_band(std::string_view word) {
  if (word == "std") return Band::deviation;
  if (word == "sem") return Band::standard_error;
  if (word == "range") return Band::range;
  if (word == "none") return Band::none;
  throw Error(ErrorKind::invalid,
              concat(store::in_quotes(word), " is no band; use std, sem, range or none"));
}

RunCurve read_curve(store::Experiment& experiment, const store::SeriesKey& key,
                    const CurveRequest& request) {
  CurvePoints points = points_on(request.x, experiment, key);
  std::erase_if(points, [](const RunCurve::Point& point) { return !std::isfinite(point.x); });
  if (!std::ranges::is_sorted(points, {}, &RunCurve::Point::x))
    std::ranges::sort(points, {}, &RunCurve::Point::x);
  RunCurve curve;
  if (request.from || request.to) {
    points = averaged(points, 0);
    const auto last =
        std::ranges::upper_bound(points, request.to.value_or(HUGE_VAL), {}, &RunCurve::Point::x);
    if (last != points.end()) curve.after = *last;
    points.erase(last, points.end());
    const auto first =
        std::ranges::lower_bound(points, request.from.value_or(-HUGE_VAL), {}, &RunCurve::Point::x);
    if (first != points.begin()) curve.before = *std::prev(first);
    points.erase(points.begin(), first);
  }
  curve.width = width_for(points, request.buckets, 0);
  curve.points = averaged(points, curve.width);
  return curve;
}

GroupCurve join_curves(std::span<const RunCurve> curves, const CurveRequest& request) {
  CurvePoints all;
  double width = 0;
  for (const RunCurve& curve : curves) {
    all.insert(all.end(), curve.points.begin(), curve.points.end());
    width = std::max(width, curve.width);
  }
  std::ranges::stable_sort(all, {}, &RunCurve::Point::x);
  // Runs that each have one value, such as a test's score, are compared wherever they logged it.
  const bool has_one_value_each = std::ranges::all_of(curves, [](const RunCurve& one) {
    return one.points.size() <= 1 && !one.before && !one.after;
  });
  width = has_one_value_each ? HUGE_VAL : width_for(all, request.buckets, width);
  /// A run's points with those beside the range, and the part of them that is inside and unused.
  struct Run {
    CurvePoints points;
    std::size_t next;
    std::size_t end;
  };
  std::vector<Run> runs;
  for (const RunCurve& curve : curves) {
    if (curve.points.empty() && (!curve.before || !curve.after)) continue;
    CurvePoints points = averaged(curve.points, width);
    if (curve.before) points.insert(points.begin(), *curve.before);
    const std::size_t end = points.size();
    if (curve.after) points.push_back(*curve.after);
    runs.push_back({std::move(points), curve.before ? 1U : 0U, end});
  }
  GroupCurve group{.count = runs.size()};
  std::vector<double> values;
  for (const RunCurve::Point& position : averaged(all, width)) {
    values.clear();
    for (auto& [points, next, end] : runs) {
      if (next < end && bucket_of(points[next].x, width) <= bucket_of(position.x, width)) {
        values.push_back(points[next++].value);
      } else if (const std::optional<double> between = value_at(points, position.x)) {
        values.push_back(*between);
      }
    }
    if (!values.empty()) add_position(group, position.x, values, request);
  }
  return group;
}

Json to_json(const GroupCurve& curve) {
  return {{"count", curve.count}, {"x", curve.x},       {"value", curve.center},
          {"low", curve.low},     {"high", curve.high}, {"runs", curve.runs}};
}

Json to_json(const RunCurve& curve) {
  Json json{{"width", curve.width},
            {"x", Json::array()},
            {"value", Json::array()},
            {"count", Json::array()}};
  for (const RunCurve::Point& point : curve.points) {
    json["x"].push_back(point.x);
    json["value"].push_back(point.value);
    json["count"].push_back(static_cast<std::uint64_t>(point.count));
  }
  return json;
}

}  // namespace waypost::query
