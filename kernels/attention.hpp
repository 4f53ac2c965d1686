// Causal attention with grouped keys and values, forward and backward, in the manner of
// FlashAttention. It never holds more than a block of the scores, so its memory grows only linearly
// with the length. The backward pass computes the scores again.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/layers.hpp"
#include "kernels/matrix.hpp"
#include "kernels/parallel.hpp"

namespace waypost::kernels {

/// The arguments of one layer's attention, for `rows` sequences of `length` positions.
struct Attention {
  std::size_t rows = 0;
  std::size_t length = 0;
  std::size_t heads = 0;
  /// The number of heads of keys and of values. It must divide `heads`.
  std::size_t kv_heads = 0;
  std::size_t head_dim = 0;
  /// The factor on the products of queries and keys.
  float scale = 1;
  /// Unless this is 0, each scaled score x counts as `cap` × tanh(x / `cap`).
  float cap = 0;
  Dropout dropout{};
  Arithmetic arithmetic = Arithmetic::fp32;
  /// For each row and position, the first position that it attends to. That must not be greater
  /// than the position itself, and must never decrease along a row. Sliding windows and packed
  /// examples are both described in this way, and cost only the scores that they use.
  const std::int32_t* first_keys = nullptr;
  /// For each row and position, the queries of all heads, then the keys, then the values.
  const float* input = nullptr;
  /// `attend` writes these two, and `attend_backward` reads them. Their shapes are (rows, length,
  /// heads × head_dim) and (rows, heads, length).
  float* output = nullptr;
  float* log_sum_exps = nullptr;
};

void attend(const Attention& attention, const ParallelFor& parallel_for);
/// Overwrites `input_gradient`, which has the input's shape.
void attend_backward(const Attention& attention, const float* output_gradient,
                     float* input_gradient, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
