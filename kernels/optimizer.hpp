// The optimizers' kernels for the CPU. Each handles all of a model's tensors in one dispatch to the
// threads, with the best instruction set that the CPU has. trainer/optimizers/ calls them.
#pragma once

#include <span>

#include "kernels/parallel.hpp"
#include "kernels/update.hpp"

namespace waypost::kernels {

/// Updates all tensors in one pass over memory. The arithmetic is fp32, whatever the storage.
void apply_updates(std::span<const Update> updates, const ParallelFor& parallel_for);

/// Returns the sum of the squares of all gradients as they are stored, without `gradient_scale`.
double sum_of_squares(std::span<const Update> updates, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
