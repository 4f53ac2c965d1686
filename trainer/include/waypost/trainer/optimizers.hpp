#pragma once

#include <algorithm>

#include <torch/optim/adamw.h>
#include <waypost/trainer/data.hpp>

namespace waypost {

/// As `clip_grad_norm_` computes it. A `norm_max` of 0 turns clipping off.
inline double clip_factor(double norm, double norm_max) {
  return norm_max > 0 ? std::min(1.0, norm_max / (norm + 1e-6)) : 1.0;
}

/// What a fused optimizer offers beyond LibTorch's.
class WAYPOST_API FusedOptimizer {
 public:
  virtual ~FusedOptimizer() = default;

  /// Steps as if the gradients had been multiplied by `scale`, and then clipped to a norm of
  /// `norm_max`. Returns their norm in between. If it is not finite, nothing changes.
  virtual double clip_and_step(double norm_max, double scale) = 0;

  /// The state's own tensors, and not copies.
  [[nodiscard]] virtual Tensors state_tensors() const = 0;
  virtual void load_state_tensors(const Tensors& tensors) = 0;
};

/// LibTorch's AdamW, with its options, state and files, but with one fused kernel for all of its
/// tensors. Unless they are all dense fp32 tensors on the CPU, and AMSGrad is off, a step is
/// LibTorch's own.
class WAYPOST_API FusedAdamW : public torch::optim::AdamW, public FusedOptimizer {
 public:
  using AdamW::AdamW;

  torch::Tensor step(LossClosure closure = nullptr) override;
  double clip_and_step(double norm_max, double scale) override;
  [[nodiscard]] Tensors state_tensors() const override;
  void load_state_tensors(const Tensors& tensors) override;

 private:
  struct Gathered;

  [[nodiscard]] bool is_fusable() const;
  Gathered gather();
  static void apply(const Gathered& gathered, double gradient_scale);
};

}  // namespace waypost
