// How the kernels run in parallel. They own no threads: the caller lends its own pool as a
// `ParallelFor`, so that two pools never compete for the cores. No kernel's result depends on how
// the work is divided, which keeps a training reproducible on any number of threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace waypost::kernels {

constexpr std::size_t ceil_div(std::size_t count, std::size_t unit) {
  return (count + unit - 1) / unit;
}

constexpr std::size_t round_up(std::size_t count, std::size_t unit) {
  return ceil_div(count, unit) * unit;
}

using RangeWork = std::function<void(std::size_t first, std::size_t end)>;

/// Calls `work` on any threads, for ranges that together cover 0 to `count` once, and returns when
/// all are done. A range of fewer than `grain` items is not worth a thread.
using ParallelFor =
    std::function<void(std::size_t count, std::size_t grain, const RangeWork& work)>;

/// Runs `work(first, end)` through `parallel_for`, with a grain that suits items of about `cost`
/// operations each.
template <typename Work>
void parallel_by_cost(const ParallelFor& parallel_for, std::size_t count, std::size_t cost,
                      const Work& work) {
  constexpr std::size_t cost_worth_a_thread = 16'384;
  // `std::cref` keeps `std::function` from allocating.
  parallel_for(count, (cost_worth_a_thread / std::max<std::size_t>(cost, 1)) + 1, std::cref(work));
}

/// A `ParallelFor` without threads.
inline void on_this_thread(std::size_t count, std::size_t /*grain*/, const RangeWork& work) {
  work(0, count);
}

}  // namespace waypost::kernels
