#include "tools/cli/viewing/sparkline.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "tools/query/downsampled_series.hpp"

namespace waypost::cli {
namespace {

/// The samples under one bar. Their values are halved, so that no difference overflows.
struct Stretch {
  void add(double value, double bucket_mean) {
    mean += (bucket_mean - mean) / static_cast<double>(++count);
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  [[nodiscard]] double farthest() const {
    return highest - mean >= mean - lowest ? highest : lowest;
  }

  std::size_t count = 0;
  double mean = 0;
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
};

/// Returns nothing for a stretch without a point.
std::vector<std::optional<double>> bar_values(const std::vector<Stretch>& stretches) {
  std::vector<double> reaches;
  for (const Stretch& one : stretches) {
    if (one.count > 0 && std::isfinite(one.mean))
      reaches.push_back(std::abs(one.farthest() - one.mean));
  }
  std::ranges::sort(reaches);
  // A bar is the mean of its stretch, since the extremes of noise would look like a trend. A point
  // that lies much farther out than those of the other stretches is a spike, and is shown instead.
  const double spike_min = reaches.empty() ? 0 : 4 * reaches[reaches.size() / 2];
  std::vector<std::optional<double>> chosen;
  for (const Stretch& one : stretches) {
    const bool has_spike = std::abs(one.farthest() - one.mean) > spike_min;
    chosen.push_back(one.count == 0 ? std::nullopt
                                    : std::optional(has_spike ? one.farthest() : one.mean));
  }
  return chosen;
}

}  // namespace

std::string sparkline_of(store::Experiment& experiment, const store::SeriesKey& key) {
  constexpr std::size_t bars_max = 13;
  constexpr std::array<std::string_view, 8> bars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const query::DownsampledSeries downsampled =
      query::downsample(experiment, {.key = key, .buckets = 4 * bars_max});
  std::vector<query::Sample> samples = downsampled.line.samples;
  std::vector<double> sorted;
  sorted.reserve(samples.size());
  for (const query::Sample& sample : samples) sorted.push_back(sample.value / 2);
  std::ranges::sort(sorted);
  std::vector<double> means = downsampled.line.means;
  for (std::size_t index = means.size(); index < samples.size(); ++index)
    means.push_back(samples[index].value);
  for (const query::Sample& sample : downsampled.non_finite.samples) {
    const auto after = std::ranges::upper_bound(samples, sample.step, {}, &query::Sample::step);
    means.insert(means.begin() + (after - samples.begin()), sample.value);
    samples.insert(after, sample);
  }
  if (samples.empty()) return "-";
  const std::size_t count = std::min(bars_max, samples.size());
  const auto first_step = static_cast<double>(samples.front().step);
  const double steps = static_cast<double>(samples.back().step) - first_step + 1;
  std::vector<Stretch> stretches(count);
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const double share = (static_cast<double>(samples[index].step) - first_step) / steps;
    const std::size_t bar =
        samples.size() == count
            ? index
            : std::min(count - 1, static_cast<std::size_t>(share * static_cast<double>(count)));
    stretches[bar].add(samples[index].value / 2, means[index] / 2);
  }
  std::string line;
  for (const std::optional<double>& value : bar_values(stretches)) {
    if (!value || !std::isfinite(*value)) {
      line += value ? "!" : " ";
      continue;
    }
    const double range = sorted.back() - sorted.front();
    line += bars.at(range == 0 ? 3
                               : static_cast<std::size_t>(std::lround(
                                     std::clamp((*value - sorted.front()) / range, 0.0, 1.0) * 7)));
  }
  return line;
}

}  // namespace waypost::cli
