// The kernels of a transformer's layers, apart from its matrix products: norms, activations,
// rotary embeddings, dropout and cross-entropy. All buffers are fp32, with rows that follow each
// other without gaps. trainer/layers/ wraps these as autograd nodes.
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

struct Activating {
  [[nodiscard]] std::size_t input_width() const { return shape.width * (is_gated ? 2 : 1); }

  Activation activation = Activation::gelu;
  /// The shape of the output.
  Shape shape;
  /// With true, each row of the input has two halves, and the activation of the first half is
  /// multiplied by the second, as in SwiGLU.
  bool is_gated = false;
  const float* input = nullptr;
};

/// Writes the output or, if `output_gradient` is not null, the input's gradient.
void activate(const Activating& args, const float* output_gradient, float* result,
              const ParallelFor& parallel_for);

/// The arguments of a rotary position embedding. In each of a row's first `heads` heads, element
/// `i` is rotated together with element `i + pairs`. All other elements are copied.
struct Rotating {
  Shape shape;
  std::size_t heads = 0;
  std::size_t head_dim = 0;
  std::size_t pairs = 0;
  /// Each has `pairs` values for each row.
  const float* cosines = nullptr;
  const float* sines = nullptr;
  /// Rotating the other way turns the output's gradient into the input's.
  bool is_inverse = false;
};

void rotate(const Rotating& args, const float* input, float* output,
            const ParallelFor& parallel_for);

/// Which elements are dropped depends only on the seed and their indices, so the backward pass
/// needs no mask.
struct Dropout {
  double probability = 0;
  std::uint64_t seed = 0;
};

void drop(const Dropout& dropout, std::size_t size, const float* input, float* output,
          const ParallelFor& parallel_for);

struct CrossEntropy {
  Shape shape;
  /// The logits are destroyed. With `needs_gradient`, the loss's gradient takes their place.
  float* logits = nullptr;
  /// Every label must be less than the width.
  const std::int64_t* labels = nullptr;
  /// Unless this is 0, each logit x counts as `cap` × tanh(x / `cap`).
  float cap = 0;
  bool needs_gradient = false;
};

/// Writes each row's loss.
void cross_entropy(const CrossEntropy& args, float* losses, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
