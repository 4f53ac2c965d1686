#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace waypost::kernels {

using RangeWork = std::function<void(std::size_t first, std::size_t end)>;

/// Calls `work` on any threads, for ranges that together cover 0 to `count` once, and returns when
/// all are done. Fewer than `grain` are not worth a thread. The caller lends its own pool, so two
/// pools never compete. No kernel's result depends on how the ranges fall.
using ParallelFor =
    std::function<void(std::size_t count, std::size_t grain, const RangeWork& work)>;

/// Runs `work(first, end)` on those threads, for items that each take about `cost` operations.
template <typename Work>
void parallel_by_cost(const ParallelFor& parallel_for, std::size_t count, std::size_t cost,
                      const Work& work) {
  constexpr std::size_t cost_worth_a_thread = 16'384;
  // By reference, so that nothing is allocated.
  parallel_for(count, (cost_worth_a_thread / std::max<std::size_t>(cost, 1)) + 1, std::cref(work));
}

/// A `ParallelFor` without threads.
inline void on_this_thread(std::size_t count, std::size_t /*grain*/, const RangeWork& work) {
  work(0, count);
}

}  // namespace waypost::kernels
