#include "uploader/plan/thinning.hpp"

#include <algorithm>
#include <cmath>

namespace waypost::uploader {
namespace {

using store::Point;

/// Divides `points` into `count` buckets. The later buckets have a width that is a power of two,
/// and the first `wide_` are twice as wide.
class Buckets {
 public:
  Buckets(std::uint64_t points, std::uint64_t count) {
    while (2 * width_ * count < points) width_ *= 2;
    wide_ = std::max(count, (points + width_ - 1) / width_) - count;
  }

  [[nodiscard]] bool begins_at(std::uint64_t index) const {
    return index % (index < 2 * width_ * wide_ ? 2 * width_ : width_) == 0;
  }

 private:
  std::uint64_t width_ = 1;
  std::uint64_t wide_ = 0;
};

}  // namespace

std::optional<SampledRecords> thin(store::Experiment& experiment, const store::SeriesKey& series,
                                   std::size_t points_max) {
  std::uint64_t count = 0;
  std::optional<Point> first_nan;
  experiment.for_each_point(series, [&](const Point& point) {
    if (point.is_hidden) return;
    ++count;
    if (!first_nan && std::isnan(point.value)) first_nan = point;
  });
  if (count <= points_max) return std::nullopt;

  SampledRecords sampled;
  const auto pick = [&](const std::optional<Point>& point) {
    if (point) sampled.emplace(point->attempt, point->record);
  };
  const Buckets buckets(count - 2, (points_max - (first_nan ? 3 : 2)) / 2);
  std::optional<Point> lowest;
  std::optional<Point> highest;
  std::uint64_t index = 0;
  experiment.for_each_point(series, [&](const Point& point) {
    if (point.is_hidden) return;
    ++index;
    if (index == 1 || index == count) {
      pick(point);
      return;
    }
    if (buckets.begins_at(index - 2)) {
      pick(std::exchange(lowest, point));
      pick(std::exchange(highest, point));
    }
    if (point.value < lowest->value || (std::isnan(lowest->value) && !std::isnan(point.value)))
      lowest = point;
    if (point.value >= highest->value || std::isnan(highest->value)) highest = point;
  });
  for (const std::optional<Point>& point : {lowest, highest, first_nan}) pick(point);
  return sampled;
}

}  // namespace waypost::uploader
