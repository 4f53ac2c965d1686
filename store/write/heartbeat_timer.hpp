// Decides when a `Writer` records a heartbeat. Readers on other hosts take a long silence for
// death, and any record shows that the writer is alive, so only a quiet writer needs heartbeats.
// The writer's thread polls the timer, so that logging calls need not touch it.
#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

namespace waypost::store {

class HeartbeatTimer {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit HeartbeatTimer(std::chrono::milliseconds interval) : interval_(interval) {}

  /// Returns true if `last_record`, the number of the writer's newest record, has not changed for
  /// the whole interval. The caller then appends a heartbeat, which the timer counts as the next
  /// record. Record numbers start at 1, so the first call only starts the interval.
  bool poll(std::uint64_t last_record, Time now) {
    if (std::exchange(last_record_, last_record) != last_record) {
      quiet_since_ = now;
      return false;
    }
    if (now - quiet_since_ < interval_) return false;
    ++last_record_;
    quiet_since_ = now;
    return true;
  }

 private:
  std::chrono::milliseconds interval_;
  std::uint64_t last_record_ = 0;
  Time quiet_since_;
};

}  // namespace waypost::store
