// A transformer's layers on the CPU, each as one autograd node over the kernels in kernels/. All
// tensors are fp32, and there is no second derivative. models/language_model.cpp chooses between
// these and LibTorch's own layers.
//
// To add a layer, write its kernel in kernels/layers.cpp and its node in layers.cpp, and compare it
// with LibTorch's in tests/trainer/fused_test.cpp. The nodes that multiply weights are in
// linear.cpp.
#pragma once

#include <cstdint>

#include <torch/types.h>

#include "kernels/layers.hpp"

namespace waypost::trainer::fused {

/// How matrices are multiplied.
enum class MatmulPrecision : std::uint8_t {
  fp32,
  /// The operands are rounded to bf16, and multiplied by the fp32 kernel.
  emulated_bf16,
  /// LibTorch multiplies the operands in bf16. This is for CPUs with AVX-512 BF16 or AMX.
  native_bf16,
};

/// Returns the precision that this thread's autocast state and this CPU call for.
MatmulPrecision current_matmul_precision();

/// A layer's weights. For native bf16 it caches a bf16 copy until the weights change, so only one
/// thread at a time may use it.
class Matrix {
 public:
  Matrix() = default;
  /// The shape of `weights` is (outputs, inputs), or the reverse if they are transposed.
  explicit Matrix(torch::Tensor weights, bool is_transposed = false)
      : weights_(std::move(weights)), is_transposed_(is_transposed) {}

  [[nodiscard]] const torch::Tensor& weights() const { return weights_; }
  [[nodiscard]] bool is_transposed() const { return is_transposed_; }
  /// Returns the weights in the type that `precision` multiplies in, detached from autograd.
  [[nodiscard]] torch::Tensor for_matmul(MatmulPrecision precision) const;

 private:
  torch::Tensor weights_;
  bool is_transposed_ = false;
  mutable torch::Tensor in_bf16_;
  mutable std::int64_t version_in_bf16_ = -1;
};

/// Like `torch::linear`. Here and in `normalize`, `bias` may be undefined.
torch::Tensor linear(const torch::Tensor& input, const Matrix& matrix, const torch::Tensor& bias,
                     MatmulPrecision precision);

/// Returns the sum of the cross-entropies of `linear(input, matrix)`, without a copy of the logits.
/// `input` has a row for each label. Throws `invalid` for a label out of range, `no_label`
/// included.
torch::Tensor linear_cross_entropy(const torch::Tensor& input, const Matrix& matrix,
                                   const torch::Tensor& labels, MatmulPrecision precision);

/// Applies layer norm over the last dimension, or RMS norm if it does not subtract the mean.
torch::Tensor normalize(const torch::Tensor& input, const torch::Tensor& scale,
                        const torch::Tensor& bias, double epsilon, bool subtracts_mean);

torch::Tensor activate(const torch::Tensor& input, kernels::Activation activation);

/// Returns the factors that dropout multiplies by. It draws only a seed from LibTorch's default
/// generator, because that generator fills a tensor on a single thread.
torch::Tensor dropout_mask(torch::IntArrayRef sizes, double probability);

struct AttentionSettings {
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  double scale = 1;
  MatmulPrecision precision = MatmulPrecision::fp32;
};

/// Applies causal attention. `input` is (rows, length, queries and keys and values). `mask` is
/// undefined, or holds dropout's factors as (rows, heads, length, length).
torch::Tensor attend(const torch::Tensor& input, const torch::Tensor& mask,
                     const AttentionSettings& settings);

}  // namespace waypost::trainer::fused
