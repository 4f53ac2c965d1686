#include "tools/bench/workload.hpp"

#include <algorithm>
#include <array>
#include <random>

#include <fmt/format.h>

namespace waypost::bench {
namespace {

constexpr std::size_t steps_drawn = 50'021;
constexpr std::array<std::string_view, points_a_step> names{
    "train/loss", "train/accuracy", "train/grad_norm", "train/perplexity",  "train/entropy",
    "val/loss",   "val/accuracy",   "weights/norm",    "tokens_per_second", "gpu/utilization"};

}  // namespace

Workload::Workload() : values_(steps_drawn * names.size()) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run measures the same.
  std::ranges::generate(values_, [&] { return std::normal_distribution<float>()(random); });
  for (const std::string_view name : names) metrics_.emplace_back(name, 0);
}

std::span<const Metric> Workload::metrics_at(std::int64_t step) {
  const float* value = &values_[static_cast<std::size_t>(step) % steps_drawn * names.size()];
  for (Metric& metric : metrics_) metric.value = *value++;
  return metrics_;
}

Run start_run(const Path& store, const std::string& key) {
  return start({.key = key,
                .mode = Mode::get_or_create,
                .online = false,
                .store = store,
                .capture = Capture::nothing(),
                .quiet = true});
}

std::string key_numbered(std::int64_t number) { return fmt::format("{:032}", number); }

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

std::uint64_t bytes_in(const Path& folder) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

void require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error("the measurement is void: " + what);
}

}  // namespace waypost::bench
