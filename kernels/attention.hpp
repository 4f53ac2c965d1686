#pragma once

#include <cstddef>

#include "kernels/parallel.hpp"

namespace waypost::kernels {

/// Causal attention that keeps its chances, which suits short contexts.
struct Attention {
  std::size_t rows = 0;
  std::size_t length = 0;
  std::size_t heads = 0;
  /// It divides `heads`.
  std::size_t kv_heads = 0;
  std::size_t head_dim = 0;
  float scale = 1;
  /// As in `GemmArgs`.
  bool rounds_to_bf16 = false;
  /// For each row and position, the queries of all heads, then the keys, then the values.
  const float* input = nullptr;
  /// (rows, heads, length, length). `attend` writes them, or does without if this is null.
  float* probabilities = nullptr;
  /// Null, or dropout's factor for each chance.
  const float* mask = nullptr;
};

/// `output` is (rows, length, heads × head_width).
void attend(const Attention& attention, float* output, const ParallelFor& parallel_for);
void attend_backward(const Attention& attention, const float* output_gradient,
                     float* input_gradient, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
