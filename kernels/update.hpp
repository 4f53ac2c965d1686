// The description of one tensor's optimizer update, which the CPU kernel (optimizer.hpp) and the
// CUDA kernel (cuda/optimizer.hpp) both take. The arithmetic that they share is in update-inl.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace waypost::kernels {

/// The types in which an update's buffers are stored.
enum class Storage : std::uint8_t {
  /// In the first three, the weights, the gradients and the state all have the named type.
  fp32,
  bf16,
  fp16,
  /// The weights are fp32 in two halves, of which the upper is the bf16 that the model uses. The
  /// gradients are bf16, and the moments fp32.
  split_bf16,
};

/// The update rule. `sgd` has no state, and `momentum` is SGD with one moment.
enum class Rule : std::uint8_t { adam, amsgrad, sgd, momentum };

/// One step's settings, precomputed for the arithmetic. Adam and AdamW differ only in these.
/// `Number` is `float`, or a SIMD vector with that value in every lane.
template <typename Number>
struct Coefficients {
  /// The gradient g that counts is `gradient_scale` × the stored one + `l2_penalty` × the weight.
  Number gradient_scale;
  Number l2_penalty;
  /// The new weight is `decay` × the weight + `step` × the direction, so `step` is negative.
  Number decay;
  Number step;
  /// Each new moment is its decay × the old moment + its gain × g, or × g² for the second moment.
  Number exp_avg_decay;
  Number exp_avg_gain;
  Number exp_avg_sq_decay;
  Number exp_avg_sq_gain;
  /// Adam's direction is exp_avg / (√exp_avg_sq × `correction` + `epsilon`).
  Number correction;
  Number epsilon;
  /// The direction of SGD with momentum is `gradient_weight` × g + `momentum_weight` × exp_avg.
  Number gradient_weight;
  Number momentum_weight;
};

/// The options of `torch.optim.Adam`, or of `AdamW` if the decay is decoupled.
struct AdamSettings {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool decouples_decay = true;
};

/// The options of `torch.optim.SGD`.
struct SgdSettings {
  double learning_rate = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// `step` is 1 for a tensor's first update. `gradient_scale` is for unscaling and clipping, and
/// is negative to maximize.
Coefficients<float> coefficients_for(const AdamSettings& settings, std::int64_t step,
                                     double gradient_scale);
Coefficients<float> coefficients_for(const SgdSettings& settings, std::int64_t step,
                                     double gradient_scale);

/// One tensor's buffers, which have `size` elements each and must not overlap. They need only their
/// elements' alignment. A buffer that the rule or the storage does not use may be null. The state
/// must start as zeros.
struct Update {
  Storage storage = Storage::fp32;
  Rule rule = Rule::adam;
  std::size_t size = 0;
  void* weights = nullptr;
  void* lower_halves = nullptr;
  const void* gradients = nullptr;
  void* exp_avg = nullptr;
  void* exp_avg_sq = nullptr;
  void* max_exp_avg_sq = nullptr;
  Coefficients<float> coefficients{};
};

}  // namespace waypost::kernels
