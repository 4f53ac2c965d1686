#pragma once

#include <cstddef>
#include <cstdint>

// What the optimizers' kernels take, on the CPU and with CUDA alike.
namespace waypost::kernels {

enum class Storage : std::uint8_t {
  /// In these three, the weights, the gradients and the state all have that type.
  fp32,
  bf16,
  fp16,
  /// The weights are fp32 in two halves, of which the upper is the bf16 that the model uses. The
  /// gradients are bf16, and the moments fp32.
  split_bf16,
};

enum class Rule : std::uint8_t { adam, amsgrad, sgd, momentum };

/// One step's settings as the arithmetic wants them. Adam and AdamW differ only in these.
template <typename Number>
struct Coefficients {
  /// The gradient that counts is `gradient_scale` times it, plus `l2_penalty` times the weight.
  Number gradient_scale;
  Number l2_penalty;
  /// What the weight is multiplied by first, and what the direction is, which is negative.
  Number decay;
  Number step;
  /// What each moment keeps of itself, and takes of the gradient or its square.
  Number exp_avg_decay;
  Number exp_avg_gain;
  Number exp_avg_sq_decay;
  Number exp_avg_sq_gain;
  /// Adam divides by the second moment's root times `correction`, plus `epsilon`.
  Number correction;
  Number epsilon;
  /// SGD with momentum moves along this mix of the gradient and the first moment.
  Number gradient_weight;
  Number momentum_weight;
};

/// As in `torch.optim.Adam`, or in `AdamW` if the decay is decoupled.
struct AdamSettings {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool decouples_decay = true;
};

/// As in `torch.optim.SGD`.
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

/// Buffers of `size` elements that do not overlap. They need only their elements' alignment, and
/// those that the rule or the storage does not use may be null. The state starts as zeros.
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
