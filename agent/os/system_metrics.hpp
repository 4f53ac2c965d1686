#pragma once

#include <chrono>

#include <waypost/options.hpp>

#include "agent/os/gpus.hpp"

namespace waypost::agent {

/// Comet's `sys.*` metrics of the processors, memory, disks and network, from `/proc`.
class SystemMetrics {
 public:
  explicit SystemMetrics(const Capture& capture);

  /// Rates and percentages are over the time since the last call. What `/proc` hides is left out.
  MetricSamples read();

 private:
  [[nodiscard]] MetricSamples read_counters() const;

  Capture capture_;
  MetricSamples counters_;
  std::chrono::steady_clock::time_point counted_at_ = std::chrono::steady_clock::now();
};

}  // namespace waypost::agent
