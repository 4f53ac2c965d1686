#pragma once

#include <optional>
#include <vector>

#include "store/read/series_order.hpp"

// A series, cut down to what a chart can show. Its memory does not depend on the series' length.
namespace waypost::query {

enum class Axis : std::uint8_t { step, time };

struct TraceRequest {
  store::SeriesKey key{};
  Axis axis = Axis::step;
  /// On that axis. Both ends count. They are epochs for a series that is ordered by those.
  std::optional<std::int64_t> from{};
  std::optional<std::int64_t> to{};
  /// Of equal width. Each keeps its first, lowest, highest and last point.
  std::size_t buckets = 1000;
  /// On the axis of steps, times are 0 unless they are asked for.
  bool has_times = false;
  bool has_replaced = false;
  /// For a logarithmic scale.
  bool is_only_positive = false;
};

/// A real point. One without a step has the one that `Ordering` describes.
struct Sample {
  [[nodiscard]] std::int64_t on(Axis axis) const { return axis == Axis::step ? step : time_ms; }

  std::int64_t step = 0;
  std::int64_t time_ms = 0;
  double value = 0;
  /// Only in a series that is ordered by epoch.
  double epoch = 0;
  /// Its attempt and record, which order the points of one step.
  std::pair<std::size_t, std::int64_t> logged{};
};

struct Line {
  /// In the order of the axis.
  std::vector<Sample> samples{};
  /// For each sample, the mean of its bucket. Empty if the samples are all of the points.
  std::vector<double> means{};
  /// How many points it stands for.
  std::uint64_t count = 0;
};

struct DownsampledSeries {
  store::Ordering ordering = store::Ordering::step;
  /// Of the default view between `from` and `to`, whether a point can be drawn or not.
  store::SeriesStatistics statistics{};
  /// The finite numbers of the default view.
  Line line{};
  /// Its NaNs and infinities: the first of each bucket.
  std::vector<Sample> non_finite{};
  std::uint64_t non_finite_count = 0;
  std::uint64_t not_positive_count = 0;
  /// One for each attempt that has hidden points.
  std::vector<Line> replaced{};
};

/// Text is left out. Damage goes into the experiment's problems.
DownsampledSeries trace(store::Experiment& experiment, TraceRequest request);

/// Columns of `step`, `value` and, if they were read, `time`. A series that is ordered by epoch
/// also has `epoch`.
store::Json to_json(const DownsampledSeries& trace, const TraceRequest& request);

}  // namespace waypost::query
