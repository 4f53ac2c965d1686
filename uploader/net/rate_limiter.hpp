// Keeps the number of items that are sent within any one minute under a limit, with a sliding
// window. It only keeps count: the caller asks for the allowance, spends it, and does the waiting.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>

#include "uploader/net/network.hpp"

namespace waypost::uploader {

class RateLimiter {
 public:
  /// A limit of 0 means none.
  explicit RateLimiter(std::uint64_t items_a_minute) : limit_(items_a_minute) {}

  [[nodiscard]] bool is_limited() const { return limit_ > 0; }

  /// Returns how many items may be sent now.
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

  /// Gives back items that the server refused, and so did not count.
  void refund(std::uint64_t items) {
    for (auto entry = spent_.rbegin(); entry != spent_.rend() && items > 0; ++entry) {
      const std::uint64_t taken = std::min(items, entry->second);
      entry->second -= taken;
      total_ -= taken;
      items -= taken;
    }
  }

  /// Returns the time until the allowance next grows.
  [[nodiscard]] Duration wait(Duration now) const {
    return spent_.empty() ? Duration(0) : spent_.front().first + window - now;
  }

 private:
  /// A minute, with a margin for the time that a request is on its way.
  static constexpr Duration window = std::chrono::seconds(62);

  std::uint64_t limit_;
  std::deque<std::pair<Duration, std::uint64_t>> spent_;
  std::uint64_t total_ = 0;
};

}  // namespace waypost::uploader
