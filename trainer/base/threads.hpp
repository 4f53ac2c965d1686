// Connects kernels/, which owns no threads, to LibTorch's thread pool.
#pragma once

#include <ATen/Parallel.h>

#include "kernels/parallel.hpp"

#if AT_PARALLEL_OPENMP && !defined(_OPENMP)
#error "without -fopenmp, at::parallel_for would silently use one thread"
#endif

namespace waypost::trainer {

/// A `kernels::ParallelFor` that runs on the threads which LibTorch already has.
inline void on_libtorch_threads(std::size_t count, std::size_t grain,
                                const kernels::RangeWork& work) {
  at::parallel_for(0, static_cast<std::int64_t>(count), static_cast<std::int64_t>(grain),
                   [&](std::int64_t first, std::int64_t end) {
                     work(static_cast<std::size_t>(first), static_cast<std::size_t>(end));
                   });
}

}  // namespace waypost::trainer
