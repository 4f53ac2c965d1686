// The data that the C++ benchmarks log, and the small tools that their measurements share.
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

inline constexpr std::int64_t points_per_step = 10;

/// Steps of ten noisy float32 values. They are drawn beforehand, so that no measurement pays for
/// it, and they repeat only over a span far longer than a chunk.
class Workload {
 public:
  Workload();

  /// Returns the metrics of `step`. The span is valid until the next call.
  std::span<const Metric> metrics_at(std::int64_t step);

 private:
  std::vector<float> values_;
  std::vector<Metric> metrics_;
};

/// Starts a run that is offline, quiet and captures nothing, whatever the user's settings say.
Run start_run(const Path& store, const std::string& key);

/// Fills `store` with `count` finished experiments of noise, each with a checkpoint unless
/// `checkpoint_bytes` is 0. `waypost-bench --record` takes these arguments, in this order.
void record_experiments(const Path& store, std::int64_t count, std::int64_t steps,
                        std::size_t metric_count, std::uint64_t checkpoint_bytes);

/// Writes an experiment in `folder` as a Slurm job of `ranks` ranks leaves it when each of its
/// `launches` has logged a point and was preempted. `waypost-bench --requeue` takes these
/// arguments.
void record_requeues(const Path& folder, int ranks, int launches);

/// Returns a valid experiment key that is made of `number`.
std::string key_numbered(std::int64_t number);

/// Calls `work` once, and returns the time that it took on the wall clock.
template <typename Work>
double seconds_of(Work work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

/// `samples` must not be empty. Of two middle values, this returns the greater.
double median(std::vector<double> samples);

/// Returns the total size of the files in `folder` and below.
std::uint64_t bytes_in(const Path& folder);

/// Throws unless `condition` holds. A benchmark that did not measure what it claims to must not
/// print a figure.
void require(bool condition, const std::string& what);

}  // namespace waypost::bench
