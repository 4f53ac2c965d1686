#pragma once

#include <span>

#include "kernels/parallel.hpp"
#include "kernels/update.hpp"

namespace waypost::kernels {

/// Updates all tensors in one pass over memory and one dispatch, with the best instruction set
/// that this CPU has. The arithmetic is fp32, whatever the storage.
void apply_updates(std::span<const Update> updates, const ParallelFor& parallel_for);

/// The sum of the squares of all gradients, as they are stored.
double sum_of_squares(std::span<const Update> updates, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
