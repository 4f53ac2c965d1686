// The kernels of kernels/optimizer.hpp for buffers on the current GPU, on its default stream. A
// failure throws `std::runtime_error`. The functions are defined only if the build found nvcc, so a
// caller must test `is_built` with `if constexpr`.
#pragma once

#include <span>
#include <string>

#include "kernels/update.hpp"

namespace waypost::kernels::cuda {

#ifdef WAYPOST_CUDA
inline constexpr bool is_built = true;
#else
inline constexpr bool is_built = false;
#endif

/// Returns why the kernels cannot run here, such as an old card or driver, or "" if they can.
std::string unavailable_reason();

/// Launches one kernel for all tensors, and does not wait for it.
void apply_updates(std::span<const Update> updates);
/// Waits for the GPU, and returns the same bits on every run.
double sum_of_squares(std::span<const Update> updates);

// The `_on_host` forms run each GPU thread's work in a loop, for a test without a GPU.
void apply_updates_on_host(std::span<const Update> updates);
double sum_of_squares_on_host(std::span<const Update> updates);

}  // namespace waypost::kernels::cuda
