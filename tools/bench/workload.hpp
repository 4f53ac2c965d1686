#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <waypost/waypost.hpp>

namespace waypost::bench {

using Path = std::filesystem::path;

inline constexpr std::int64_t points_a_step = 10;

/// Steps of ten noisy float32 values. They are drawn beforehand, so that no measurement pays for
/// it, and they repeat only over a span far longer than a chunk.
class Workload {
 public:
  Workload();

  /// Lasts until the next call.
  std::span<const Metric> metrics_at(std::int64_t step);

 private:
  std::vector<float> values_;
  std::vector<Metric> metrics_;
};

/// Offline and quiet, whatever the user's settings say.
Run start_run(const Path& store, const std::string& key);

std::string key_numbered(std::int64_t number);

template <typename Work>
double seconds_of(Work work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

double median(std::vector<double> samples);

std::uint64_t bytes_in(const Path& folder);

/// A benchmark that measured something else than it says must not print a figure.
void require(bool condition, const std::string& what);

}  // namespace waypost::bench
