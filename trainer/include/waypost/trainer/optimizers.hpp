#pragma once

#include <memory>
#include <vector>

#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>
#include <waypost/trainer/data.hpp>

namespace waypost {

/// What LibTorch's options lack. It holds for all groups.
struct FusedOptions {
  bool maximize = false;
  /// Keeps each bf16 weight as the upper half of an fp32 one, whose lower half joins the state, so
  /// that small updates add up. Those weights' moments are fp32 too, and the model sees
  /// them cut off, not rounded. fp16 is refused. Without this, the state has the weights' type, and
  /// in fp16 Adam's underflows for gradients below about 0.005.
  bool master_weights = false;
  /// Leaves every tensor to LibTorch's own fused op, as is done anyway for fp64, and on devices
  /// that have no kernel here.
  bool uses_libtorch_op = false;
};

/// Steps all of its tensors in one dispatch, on LibTorch's threads, whose number changes no
/// result. It takes LibTorch's options, groups and schedulers, and `torch::save` and `torch::load`,
/// though its files are its own. A parameter without a gradient is left alone. Gradients are only
/// read.
class WAYPOST_API FusedOptimizer : public torch::optim::Optimizer {
 public:
  FusedOptimizer(FusedOptimizer&&) noexcept;
  FusedOptimizer& operator=(FusedOptimizer&&) noexcept;
  ~FusedOptimizer() override;

  torch::Tensor step(LossClosure closure = nullptr) override;

  /// Steps as if the gradients had been multiplied by `scale`, and then clipped to a norm of
  /// `norm_max`, unless that is 0. Returns their norm in between. If it is not finite, nothing
  /// changes. To unscale, give the inverse of the loss's scale.
  double clip_and_step(double norm_max, double scale = 1);

  /// The state's own tensors, and not copies, by their parameters' places in the groups.
  [[nodiscard]] Tensors state_tensors() const;
  /// Throws `invalid`, and changes nothing, unless they fit the parameters.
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
