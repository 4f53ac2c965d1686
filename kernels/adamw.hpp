#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/blocks.hpp"

namespace waypost::kernels {

/// As in `torch.optim.AdamW`.
struct AdamWSettings {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;
};

/// Four buffers of `size` floats that do not overlap. They need no alignment.
struct AdamWTensor {
  float* weights = nullptr;
  const float* gradients = nullptr;
  float* first_moments = nullptr;
  float* second_moments = nullptr;
  std::size_t size = 0;
  /// 1 for this tensor's first update.
  std::int64_t step = 1;
  AdamWSettings settings{};
};

/// Updates all tensors in one pass over memory and one dispatch, with the best instruction set
/// that this CPU has. Gradients are read as if multiplied by `gradient_scale`.
void adamw_step(std::span<const AdamWTensor> tensors, float gradient_scale,
                const ParallelFor& parallel_for);

/// The Euclidean norm of the gradients of all tensors together.
double gradient_norm(std::span<const AdamWTensor> tensors, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
