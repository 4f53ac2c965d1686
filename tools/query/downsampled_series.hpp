// Reduces a series to what a chart can show, for `plot`, the sparklines and the viewer. The axis is
// cut into buckets of equal width, and each keeps its first, lowest, highest and last point. So
// every point that is drawn is real, and a one-step spike always shows. Memory depends on the
// number of buckets, and not on the length of the series.
#pragma once

#include <optional>
#include <vector>

#include "store/read/series_order.hpp"

namespace waypost::query {

enum class Axis : std::uint8_t { step, time };

struct DownsampleRequest {
  store::SeriesKey key{};
  Axis axis = Axis::step;
  /// The range on that axis, with both ends included. On the axis of steps, the ends are epochs if
  /// the series is ordered by epoch.
  std::optional<std::int64_t> from{};
  std::optional<std::int64_t> to{};
  /// There must be at least one bucket. A series with at most two points per bucket is kept whole.
  std::size_t buckets = 1000;
  /// Whether to decode the times on the axis of steps too. Otherwise they are 0.
  bool has_times = false;
  /// Whether to fill `DownsampledSeries::replaced`.
  bool has_replaced = false;
  /// Whether to leave out the values that a logarithmic scale cannot show.
  bool is_only_positive = false;
};

/// A point that was kept. A point without a step has the one that `store::Ordering` describes.
struct Sample {
  [[nodiscard]] std::int64_t on(Axis axis) const { return axis == Axis::step ? step : time_ms; }

  std::int64_t step = 0;
  std::int64_t time_ms = 0;
  double value = 0;
  /// This is set only in a series that is ordered by epoch.
  double epoch = 0;
  /// The point's attempt and record, which order the points of one step.
  std::pair<std::size_t, std::int64_t> logged{};
};

struct Line {
  /// The samples are in the order of the axis.
  std::vector<Sample> samples{};
  /// For each sample, the mean of its bucket. Empty if the samples are all of the points.
  std::vector<double> means{};
  /// The number of points that the samples stand for.
  std::uint64_t count = 0;
};

struct DownsampledSeries {
  store::Ordering ordering = store::Ordering::step;
  /// The statistics of the default view between `from` and `to`, with the points that are not
  /// drawn.
  store::SeriesStatistics statistics{};
  /// The finite numbers of the default view.
  Line line{};
  /// Its NaNs and infinities, of which each bucket keeps the first.
  Line non_finite{};
  std::uint64_t not_positive_count = 0;
  /// The hidden points, as one line for each attempt that has some.
  std::vector<Line> replaced{};
};

/// Points that are text count only in the statistics. A series that does not exist is empty. Damage
/// does not throw, but goes into the experiment's problems.
DownsampledSeries downsample(store::Experiment& experiment, DownsampleRequest request);

/// Returns the form of `plot --json`: arrays of `step`, `value` and, if they were read, `time`. A
/// series that is ordered by epoch also has `epoch`.
Json to_json(const DownsampledSeries& series, const DownsampleRequest& request);

}  // namespace waypost::query
