// Rounds trained fp32 weights to the 16-bit type that a model came in.
//
// Fine-tuning moves most weights by less than half a step of bf16, so rounding to the nearest value
// would give most of the base model back. These functions round stochastically: up with a
// probability that equals the fraction of the step, so that the updates survive on average. The
// dither depends only on an element's index. It is part of the checkpoints' format, and must never
// change.
#pragma once

#include <torch/types.h>

namespace waypost::trainer {

/// Returns the bits of contiguous fp32 `weights` with the dither for a type that drops `dropped`
/// bits added to them, or with `sign` -1, subtracted.
inline torch::Tensor dithered_bits(const torch::Tensor& weights, int dropped, int sign = 1) {
  // Multiples of 2^32 divided by the golden ratio cover the range evenly, also over short runs.
  constexpr std::int32_t multiplier = -1'640'531'527;
  torch::Tensor dither = torch::arange(weights.numel(), weights.options().dtype(torch::kInt32));
  dither.mul_(multiplier).bitwise_right_shift_(32 - dropped).bitwise_and_((1 << dropped) - 1);
  return dither.mul_(sign).view(weights.sizes()).add_(weights.view(torch::kInt32));
}

/// A value that `type` can hold stays as it is. For any other pair of types this is a plain cast.
inline torch::Tensor rounded_stochastically(const torch::Tensor& weights, torch::Dtype type) {
  if (weights.scalar_type() != torch::kFloat || (type != torch::kBFloat16 && type != torch::kHalf))
    return weights.to(type);
  const int dropped = type == torch::kBFloat16 ? 16 : 13;
  return dithered_bits(weights, dropped).bitwise_and_(-(1 << dropped)).view(torch::kFloat).to(type);
}

/// Returns what `restored_from_halves` needs besides the weights that were rounded to bf16.
inline torch::Tensor lower_halves_of(const torch::Tensor& weights) {
  return dithered_bits(weights, 16).to(torch::kInt16);
}

inline torch::Tensor restored_from_halves(const torch::Tensor& rounded,
                                          const torch::Tensor& lower_halves) {
  const torch::Tensor joined = rounded.to(torch::kFloat);
  joined.view(torch::kInt32).bitwise_or_(lower_halves.to(torch::kInt32).bitwise_and_(0xFFFF));
  return dithered_bits(joined, 16, -1).view(torch::kFloat);
}

}  // namespace waypost::trainer
