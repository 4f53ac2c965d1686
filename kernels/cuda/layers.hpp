// The kernels of kernels/layers.hpp that LibTorch has no single GPU operator for: the gated
// activation, the rotary embedding and the cross-entropy with its gradient. Their arithmetic is
// fp32. stream.hpp has their common rules.
#pragma once

#include "kernels/cuda/stream.hpp"
#include "kernels/layers.hpp"

namespace waypost::kernels::cuda {

/// The rows that a kernel reads, without gaps. Each other `void` buffer has their element type.
struct Rows {
  Shape shape;
  bool is_bf16 = false;
  void* data = nullptr;
};

/// Writes the activation of each row's first half, multiplied by its second half. If
/// `output_gradient` is not null, it writes the input's gradient instead.
void activate_gated(const Rows& input, Activation activation, const void* output_gradient,
                    void* result, Stream stream);

/// The shape in `args` is not used.
void rotate(const Rows& input, const Rotating& args, void* output, Stream stream);

/// Writes each row's loss. The shape and the logits in `args` are not used.
void cross_entropy(const Rows& logits, const CrossEntropy& args, float* losses, Stream stream);

}  // namespace waypost::kernels::cuda
