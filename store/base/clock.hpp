// The wall clock, for the times that are stored and shown. Timeouts within one process use
// `std::chrono::steady_clock` instead.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace waypost::store {

/// Returns Unix milliseconds. Hosts disagree about the time, so no data may depend on comparing
/// two.
inline std::int64_t now_ms() noexcept {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
}

/// Returns the time since `time_ms`, which is negative if that came from a clock that is ahead.
inline std::chrono::milliseconds age_of(std::int64_t time_ms) noexcept {
  return std::chrono::milliseconds(now_ms() - time_ms);
}

}  // namespace waypost::store
