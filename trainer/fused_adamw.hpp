#pragma once

#include <torch/torch.h>

namespace waypost::trainer {

/// LibTorch's AdamW, with its options, state and files, but with one fused kernel for all of its
/// tensors. Unless they are all dense fp32 tensors on the CPU, and AMSGrad is off, a step is
/// LibTorch's own.
class FusedAdamW : public torch::optim::AdamW {
 public:
  using AdamW::AdamW;

  torch::Tensor step(LossClosure closure = nullptr) override;

  /// Steps as if the gradients had been scaled down to a norm of `norm_max` at most, unless that
  /// is 0. Returns their norm. If it is not finite, nothing changes.
  double clip_and_step(double norm_max);

 private:
  struct Gathered;

  [[nodiscard]] bool is_fusable() const;
  Gathered gather();
  static void apply(const Gathered& gathered, double gradient_scale);
};

}  // namespace waypost::trainer
