// The kernels of kernels/optimizer.hpp for buffers on a GPU. stream.hpp has their common rules.
#pragma once

#include <span>

#include "kernels/cuda/stream.hpp"
#include "kernels/update.hpp"

namespace waypost::kernels::cuda {

/// Unless `gradient_factor` is null, the GPU reads it, and multiplies each update's
/// `gradient_scale` by it. If it is NaN, nothing changes. Neighbours with the same storage, rule
/// and coefficients share a launch.
void apply_updates(std::span<const Update> updates, const float* gradient_factor, Stream stream);

/// Returns how many floats `sum_squares` writes.
std::size_t partial_sum_count(std::span<const Update> updates);
/// Writes partial sums of the gradients' squares, which have the same bits on every run.
void sum_squares(std::span<const Update> updates, float* partial_sums, Stream stream);

}  // namespace waypost::kernels::cuda
