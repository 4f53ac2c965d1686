// `FusedAdam`, `FusedAdamW` and `FusedSGD`: faster replacements for LibTorch's optimizers, which
// also work without a `Trainer`. See docs/reference/optimizers.md.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>
#include <waypost/trainer/data.hpp>

namespace waypost {

/// Options that LibTorch's option types lack. They hold for all parameter groups.
struct FusedOptions {
  bool maximize = false;
  /// Keeps each bf16 weight as the upper half of an fp32 master weight, whose lower half joins the
  /// state, so that small updates add up. That half starts at its middle value, to round them
  /// evenly. Their moments are fp32 too, and fp16 weights are refused. Without this option the
  /// state has the weights' type, and in fp16 Adam's state underflows for gradients below about
  /// 0.005.
  bool master_weights = false;
  /// Leaves every tensor to LibTorch's own fused op, as is done anyway for fp64, and on devices
  /// that have no kernel here.
  bool uses_libtorch_op = false;
};

/// Updates all of its tensors in one dispatch on LibTorch's threads, whose number changes no
/// result. It works with LibTorch's options, groups and schedulers, and with `torch::save` and
/// `torch::load`, though its files have a format of their own. A parameter without a gradient is
/// left alone, and gradients are never written.
class WAYPOST_API FusedOptimizer : public torch::optim::Optimizer {
 public:
  FusedOptimizer(FusedOptimizer&&) noexcept;
  FusedOptimizer& operator=(FusedOptimizer&&) noexcept;
  ~FusedOptimizer() override;

  torch::Tensor step(LossClosure closure = nullptr) override;

  /// Steps as if the gradients had been multiplied by `scale`, and then clipped to a norm of
  /// `norm_max`, unless that is 0. Returns their norm after the scaling and before the clipping. If
  /// that is not finite, nothing changes. To unscale, give the inverse of the loss's scale.
  double clip_and_step(double norm_max, double scale = 1);
  /// Does the same without waiting for a GPU, and returns the norm on the parameters' device. If
  /// the parameters are one rank's shard, `sum_over_ranks` must add up its one-element tensor in
  /// place. The host cannot know that a GPU has skipped a step, which so counts in Adam's bias
  /// correction.
  torch::Tensor clip_and_step_async(
      double norm_max, double scale,
      const std::function<void(const torch::Tensor&)>& sum_over_ranks = {});

  /// Returns the state's own tensors, not copies. Each name starts with its parameter's index.
  [[nodiscard]] Tensors state_tensors() const;
  /// Copies a saved state in. Throws `invalid`, and changes nothing, unless it fits the parameters.
  void load_state_tensors(const Tensors& tensors);

  void save(torch::serialize::OutputArchive& archive) const override;
  void load(torch::serialize::InputArchive& archive) override;

 protected:
  FusedOptimizer(const std::vector<torch::optim::OptimizerParamGroup>& groups,
                 std::unique_ptr<torch::optim::OptimizerOptions> given_defaults,
                 const FusedOptions& fused);

 private:
  class Step;
  std::unique_ptr<Step> step_;
};

/// Gives `FusedOptimizer` the constructors of LibTorch's optimizer `Original`, which also checks
/// the options. Use one of the aliases below.
template <typename Options, typename Original>
class FusedOptimizerWith : public FusedOptimizer {
 public:
  explicit FusedOptimizerWith(const std::vector<torch::optim::OptimizerParamGroup>& groups,
                              const Options& options = Options(1e-3),
                              const FusedOptions& fused = {})
      : FusedOptimizer(groups, std::make_unique<Options>(options), fused) {
    const Original checks_the_options(std::vector<torch::Tensor>(), options);
  }
  explicit FusedOptimizerWith(std::vector<torch::Tensor> tensors,
                              const Options& options = Options(1e-3),
                              const FusedOptions& fused = {})
      : FusedOptimizerWith({torch::optim::OptimizerParamGroup(std::move(tensors))}, options,
                           fused) {}
};

using FusedAdam = FusedOptimizerWith<torch::optim::AdamOptions, torch::optim::Adam>;
using FusedAdamW = FusedOptimizerWith<torch::optim::AdamWOptions, torch::optim::AdamW>;
using FusedSGD = FusedOptimizerWith<torch::optim::SGDOptions, torch::optim::SGD>;

}  // namespace waypost
