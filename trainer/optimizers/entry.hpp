#pragma once

#include <algorithm>
#include <array>
#include <span>

#include <torch/optim/optimizer.h>

#include "kernels/update.hpp"

namespace waypost::trainer {

/// As `clip_grad_norm_` computes it. A `norm_max` of 0 turns clipping off.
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

/// Each tensor is contiguous, or undefined while nothing needs it.
struct FusedState : torch::optim::OptimizerCloneableParamState<FusedState> {
  std::int64_t steps = 0;
  /// Not saved.
  std::uint64_t last_gather = 0;
  torch::Tensor exp_avg;
  torch::Tensor exp_avg_sq;
  torch::Tensor max_exp_avg_sq;
  torch::Tensor lower_halves;
};

/// One parameter in one step.
struct Entry {
  const GroupSettings* settings = nullptr;
  FusedState* state = nullptr;
  const torch::Tensor* parameter = nullptr;
  /// Contiguous and dense copies, where the originals are not. Otherwise undefined.
  torch::Tensor weights_copy{};
  torch::Tensor gradient_copy{};

  [[nodiscard]] const torch::Tensor& weights() const {
    return weights_copy.defined() ? weights_copy : *parameter;
  }
  [[nodiscard]] const torch::Tensor& gradient() const {
    return gradient_copy.defined() ? gradient_copy : parameter->grad();
  }
};

// The same work by LibTorch's own operations, on any device. Each state has counted this step.
double sum_of_squares_by_libtorch(std::span<const Entry> entries);
void update_by_libtorch(std::span<const Entry> entries, double gradient_scale);

}  // namespace waypost::trainer
