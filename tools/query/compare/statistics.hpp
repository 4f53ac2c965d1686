// The statistics of one value from each run of a group, for tables and for the points of a curve.
#pragma once

#include <cmath>
#include <limits>
#include <span>

namespace waypost::query {

/// A value that is not finite makes both figures NaN, so that a diverged run cannot go unnoticed.
struct MeanAndDeviation {
  /// There must be at least one value.
  explicit MeanAndDeviation(std::span<const double> values) {
    const auto count = static_cast<double>(values.size());
    // Summing the distances from one value makes the mean of equal values exact.
    double sum = 0;
    for (const double value : values) sum += value - values.front();
    mean = std::isfinite(sum) ? values.front() + (sum / count)
                              : std::numeric_limits<double>::quiet_NaN();
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    deviation = values.size() > 1 ? std::sqrt(squares / (count - 1)) : 0;
  }

  double mean = 0;
  /// The sample's standard deviation, or 0 for one value.
  double deviation = 0;
};

}  // namespace waypost::query
