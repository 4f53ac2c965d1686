// The types that the parts of `FusedOptimizer` share: a group's settings, a parameter's state, and
// one parameter's entry in a step. step.hpp sends each entry to a kernel of ours or, through the
// two functions at the end of this file, to LibTorch's ops.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include <torch/optim/optimizer.h>

#include "kernels/update.hpp"

namespace waypost::trainer {

/// Returns the factor by which `clip_grad_norm_` would scale. A `norm_max` of 0 turns clipping off.
inline double clip_factor(double norm, double norm_max) {
  return norm_max > 0 ? std::min(1.0, norm_max / (norm + 1e-6)) : 1.0;
}

/// A group's options, whichever of LibTorch's types they have.
struct GroupSettings {
  [[nodiscard]] bool is_adam() const {
    return rule == kernels::Rule::adam || rule == kernels::Rule::amsgrad;
  }

  kernels::Rule rule = kernels::Rule::adam;
  kernels::AdamSettings adam{};
  kernels::SgdSettings sgd{};
};

/// One parameter's state, with PyTorch's names for the moments. SGD keeps its momentum in
/// `exp_avg`. Each tensor is contiguous, or undefined while nothing needs it.
struct FusedState : torch::optim::OptimizerCloneableParamState<FusedState> {
  std::int64_t steps = 0;
  /// The number of the last `Step::gather` that listed the parameter. It is not saved.
  std::uint64_t last_gather = 0;
  torch::Tensor exp_avg;
  torch::Tensor exp_avg_sq;
  torch::Tensor max_exp_avg_sq;
  /// The low 16 bits of each fp32 master weight, whose high bits are the bf16 parameter.
  torch::Tensor lower_halves;
};

/// One parameter in one step. It points into the optimizer, and is valid only during that step.
struct Entry {
  const GroupSettings* settings = nullptr;
  FusedState* state = nullptr;
  const torch::Tensor* parameter = nullptr;
  /// Contiguous and dense copies, which are defined only where the originals are not so.
  torch::Tensor weights_copy{};
  torch::Tensor gradient_copy{};

  [[nodiscard]] const torch::Tensor& weights() const {
    return weights_copy.defined() ? weights_copy : *parameter;
  }
  [[nodiscard]] const torch::Tensor& gradient() const {
    return gradient_copy.defined() ? gradient_copy : parameter->grad();
  }
};

// The functions below do the work of kernels/optimizer.hpp with LibTorch's ops, on any device, and
// do not wait for it.
/// Adds the gradients' squares to `total`, which may be on any device.
void add_squares_by_libtorch(std::span<const Entry> entries, const torch::Tensor& total);
/// The caller must have counted the step in each state. Unless `factor` is undefined, it multiplies
/// the gradients too, and if it is NaN, nothing changes.
void update_by_libtorch(std::span<const Entry> entries, double gradient_scale,
                        const torch::Tensor& factor);

}  // namespace waypost::trainer
