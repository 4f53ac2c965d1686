#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>

#include "uploader/net/network.hpp"

namespace waypost::uploader {

/// Keeps what is sent within any one minute under a limit.
class RateLimiter {
 public:
  /// 0 for no limit.
  explicit RateLimiter(std::uint64_t items_a_minute) : limit_(items_a_minute) {}

  [[nodiscard]] bool is_limited() const { return limit_ > 0; }

  [[nodiscard]] std::uint64_t allowance(Duration now) {
    for (; !spent_.empty() && spent_.front().first + window <= now; spent_.pop_front()) {
      total_ -= spent_.front().second;
    }
    return limit_ == 0 ? std::numeric_limits<std::uint64_t>::max()
                       : limit_ - std::min(limit_, total_);
  }

  void spend(Duration now, std::uint64_t items) {
    if (limit_ == 0) return;
    spent_.emplace_back(now, items);
    total_ += items;
  }

  /// For what was refused, and so never counted.
  void refund(std::uint64_t items) {
    for (auto entry = spent_.rbegin(); entry != spent_.rend() && items > 0; ++entry) {
      const std::uint64_t taken = std::min(items, entry->second);
      entry->second -= taken;
      total_ -= taken;
      items -= taken;
    }
  }

  /// Until the allowance next grows.
  [[nodiscard]] Duration wait(Duration now) const {
    return spent_.empty() ? Duration(0) : spent_.front().first + window - now;
  }

 private:
  /// With a margin for the time that a request is on its way.
  static constexpr Duration window = std::chrono::seconds(62);

  std::uint64_t limit_;
  std::deque<std::pair<Duration, std::uint64_t>> spent_;
  std::uint64_t total_ = 0;
};

}  // namespace waypost::uploader
