// The kernels of a transformer's layers, apart from its matrix products: norms, activations,
// dropout, softmax and cross-entropy. All buffers are fp32, with rows that follow each other
// without gaps. trainer/fused/ wraps these as autograd nodes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/parallel.hpp"

namespace waypost::kernels {

struct Shape {
  std::size_t rows = 0;
  std::size_t width = 0;
};

/// The arguments of a layer norm, or of an RMS norm if it does not subtract the mean.
struct Norm {
  Shape shape;
  bool subtracts_mean = true;
  float epsilon = 0;
  const float* input = nullptr;
  const float* scale = nullptr;
  /// Two floats for each row: its mean and the inverse of its standard deviation. `normalize`
  /// writes them, and `normalize_backward` reads them.
  float* statistics = nullptr;
};

/// `bias` may be null.
void normalize(const Norm& norm, const float* bias, float* output, const ParallelFor& parallel_for);
/// `scale_gradient` may be null.
void normalize_backward(const Norm& norm, const float* output_gradient, float* input_gradient,
                        float* scale_gradient, const ParallelFor& parallel_for);

/// Adds up all rows into `sums`, which gives the gradient of a bias.
void sum_rows(Shape shape, const float* input, float* sums, const ParallelFor& parallel_for);

enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu };

/// Writes the activation of `input` or, if `output_gradient` is not null, the input's gradient. It
/// must not be called for `relu`, for which LibTorch's own op is used.
void activate(Activation activation, std::size_t size, const float* input,
              const float* output_gradient, float* output, const ParallelFor& parallel_for);

/// Writes dropout's factors: 0 with this probability, and otherwise 1 / (1 - probability). Each
/// factor depends only on the seed and its own index.
void draw_mask(std::size_t size, double probability, std::uint64_t seed, float* mask,
               const ParallelFor& parallel_for);

/// Writes each row's loss, and destroys the logits. With `needs_gradient`, it leaves the gradient
/// of the loss in their place. Every label must be less than the width.
void cross_entropy(Shape shape, float* logits, const std::int64_t* labels, float* losses,
                   bool needs_gradient, const ParallelFor& parallel_for);

/// Applies softmax to one row, in place.
void softmax(float* row, std::size_t size);
/// Turns the gradient of a softmax's `probabilities`, in place, into the gradient of its input.
void softmax_backward(const float* probabilities, float* gradient, std::size_t size);

}  // namespace waypost::kernels
