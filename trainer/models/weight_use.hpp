// What a run does with a model's weights, which decides the type that they are held in. Norms,
// biases and LoRA's pairs are small, and are always fp32.
#pragma once

#include <cstdint>

namespace waypost::trainer {

enum class WeightUse : std::uint8_t {
  /// All weights are held in fp32.
  trained,
  /// The layers' matrices stay in bf16 if they are stored in it, and the optimizer keeps the lower
  /// halves of their fp32 master weights. The rest are held in fp32.
  trained_in_bf16,
  /// The matrices stay in the type that they are stored in, and are widened as they are multiplied.
  frozen,
  /// The matrices are held in bf16, to which every product would round them anyway.
  frozen_in_bf16,
  /// The tensors are only checked and hashed, and the model gets zeros that take no memory.
  hashed,
  /// The same, but only the files' headers are read, so the hash leaves the weights out.
  checked,
};

}  // namespace waypost::trainer
