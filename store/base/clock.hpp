#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace waypost::store {

/// Unix milliseconds. Hosts disagree about them, so no data depends on comparing two.
inline std::int64_t now_ms() noexcept {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
}

inline std::chrono::milliseconds age_of(std::int64_t time_ms) noexcept {
  return std::chrono::milliseconds(now_ms() - time_ms);
}

}  // namespace waypost::store
