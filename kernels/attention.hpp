// Causal attention with grouped keys and values, forward and backward, built from matrix.hpp and
// layers.hpp. It keeps all its probabilities for the backward pass, which suits short contexts.
#pragma once

#include <cstddef>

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
  /// Whether every matrix product rounds its operands to bf16, as `GemmArgs` describes.
  bool rounds_to_bf16 = false;
  /// For each row and position, the queries of all heads, then the keys, then the values.
  const float* input = nullptr;
  /// Has the shape (rows, heads, length, length). `attend` writes it, and `attend_backward` reads
  /// it. It may be null if there will be no backward pass.
  float* probabilities = nullptr;
  /// Null, or dropout's factor for each probability.
  const float* mask = nullptr;
};

/// `output` is (rows, length, heads × head_width).
void attend(const Attention& attention, float* output, const ParallelFor& parallel_for);
/// Takes the arguments that `attend` had. Overwrites `input_gradient`, which has the input's shape.
void attend_backward(const Attention& attention, const float* output_gradient,
                     float* input_gradient, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
