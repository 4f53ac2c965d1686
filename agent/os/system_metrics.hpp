// Samples the processors, memory, disks and network from `/proc`, under the names of Comet's
// `sys.*` metrics. gpus.hpp does the same for GPUs, and run/environment_collector.hpp logs both. To
// add a rate, add its counter in `read_counters` under a name that ends in `_bps`.
#pragma once

#include <chrono>

#include <waypost/options.hpp>

#include "agent/os/gpus.hpp"

namespace waypost::agent {

/// Keeps the last reading of the kernel's counters, to turn them into rates. Only one thread may
/// use it at a time.
class SystemMetrics {
 public:
  /// Takes the first reading. Every switch of `capture` must have a value.
  explicit SystemMetrics(const Capture& capture);

  /// Returns the metrics that are switched on. Rates and percentages cover the time since the last
  /// call, or since construction. What `/proc` does not show is left out.
  MetricSamples read();

 private:
  [[nodiscard]] MetricSamples read_counters() const;

  Capture capture_;
  MetricSamples counters_;
  std::chrono::steady_clock::time_point counted_at_ = std::chrono::steady_clock::now();
};

}  // namespace waypost::agent
