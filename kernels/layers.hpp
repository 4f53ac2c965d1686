#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/parallel.hpp"

// A transformer's layers but for its products, in fp32. Rows follow each other without gaps.
namespace waypost::kernels {

struct Shape {
  std::size_t rows = 0;
  std::size_t width = 0;
};

/// Layer norm or, if it does not centre, RMS norm.
struct Norm {
  Shape shape;
  bool subtracts_mean = true;
  float epsilon = 0;
  const float* input = nullptr;
  const float* scale = nullptr;
  /// For each row, its mean and the inverse of its deviation. `normalize` writes them.
  float* statistics = nullptr;
};

/// `bias` may be null.
void normalize(const Norm& norm, const float* bias, float* output, const ParallelFor& parallel_for);
/// `scale_gradient` may be null.
void normalize_backward(const Norm& norm, const float* output_gradient, float* input_gradient,
                        float* scale_gradient, const ParallelFor& parallel_for);

/// A bias's gradient.
void sum_rows(Shape shape, const float* input, float* sums, const ParallelFor& parallel_for);

enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu };

/// With `output_gradient`, it writes the input's gradient instead of the output.
void activate(Activation activation, std::size_t size, const float* input,
              const float* output_gradient, float* output, const ParallelFor& parallel_for);

/// Dropout's factors: 0 with this chance, and else its complement's inverse. Each depends on the
/// seed and its place alone.
void draw_mask(std::size_t size, double probability, std::uint64_t seed, float* mask,
               const ParallelFor& parallel_for);

/// Writes each row's loss, and overwrites the logits: with its gradient, if it `needs_gradient`.
void cross_entropy(Shape shape, float* logits, const std::int64_t* labels, float* losses,
                   bool needs_gradient, const ParallelFor& parallel_for);

/// In place, for one row.
void softmax(float* row, std::size_t size);
/// From the gradient of these chances, in place, to that of their logits.
void softmax_backward(const float* probabilities, float* gradient, std::size_t size);

}  // namespace waypost::kernels
