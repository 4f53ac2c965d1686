// Spreads the reading of many experiments over a few threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

namespace waypost::cli {

/// Calls `work` with each index below `count`, and then rethrows a failure if there was one. It
/// uses at most four threads, because a login node is shared.
inline void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t indexes_per_thread_min = 8;
  const auto threads = std::min<std::size_t>(
      {std::thread::hardware_concurrency(), 4, count / indexes_per_thread_min});
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    for (std::size_t index = 0; (index = next++) < count;) work(index);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < threads)
    helpers.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace waypost::cli
