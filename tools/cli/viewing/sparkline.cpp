#include "tools/cli/viewing/sparkline.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "tools/query/downsampled_series.hpp"

namespace waypost::cli {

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
  std::ranges::copy(downsampled.non_finite.samples, std::back_inserter(samples));
  std::ranges::stable_sort(samples, {}, &query::Sample::step);
  if (samples.empty()) return "-";
  const std::size_t count = std::min(bars_max, samples.size());
  const auto first_step = static_cast<double>(samples.front().step);
  const double steps = static_cast<double>(samples.back().step) - first_step + 1;
  // Each bar is the value in its stretch that lies farthest from the median. Values are halved so
  // that no difference overflows.
  const double median = sorted.empty() ? 0 : sorted[sorted.size() / 2];
  std::vector<std::optional<double>> chosen(count);
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const double share = (static_cast<double>(samples[index].step) - first_step) / steps;
    const std::size_t bar =
        samples.size() == count
            ? index
            : std::min(count - 1, static_cast<std::size_t>(share * static_cast<double>(count)));
    const double value = samples[index].value / 2;
    std::optional<double>& held = chosen[bar];
    if (!held || !std::isfinite(value) || std::abs(value - median) > std::abs(*held - median))
      held = value;
  }
  std::string line;
  for (const std::optional<double>& value : chosen) {
    if (!value || !std::isfinite(*value)) {
      line += value ? "!" : " ";
      continue;
    }
    const double range = sorted.back() - sorted.front();
    line += bars.at(
        range == 0 ? 3
                   : static_cast<std::size_t>(std::lround((*value - sorted.front()) / range * 7)));
  }
  return line;
}

}  // namespace waypost::cli
