#pragma once

#include <span>
#include <string>

#include "kernels/update.hpp"

// As kernels/optimizer.hpp, for buffers on the current GPU, on its default stream. Failures throw
// `std::runtime_error`.
namespace waypost::kernels::cuda {

#ifdef WAYPOST_CUDA
inline constexpr bool is_built = true;
#else
inline constexpr bool is_built = false;
#endif

/// Why the kernels cannot run here, such as an old card or driver. Empty if they can.
std::string unavailable_reason();

/// One launch, which is not waited for.
void apply_updates(std::span<const Update> updates);
double sum_of_squares(std::span<const Update> updates);

// The same threads' work in a loop, on buffers in the host's memory, for a check without a GPU.
void apply_updates_on_host(std::span<const Update> updates);
double sum_of_squares_on_host(std::span<const Update> updates);

}  // namespace waypost::kernels::cuda
