#pragma once

#include <cstdint>

#include <torch/types.h>

#include "kernels/layers.hpp"

// A transformer's layers on the CPU, each as one node of autograd over the kernels. All tensors are
// fp32. There is no second derivative.
namespace waypost::trainer::fused {

enum class MatmulPrecision : std::uint8_t {
  fp32,
  /// The factors are rounded to bf16, and multiplied by the fp32 kernel.
  emulated_bf16,
  /// They go to LibTorch in bf16, which is for CPUs with AVX-512 BF16 or AMX.
  native_bf16,
};

/// As autocast says at present.
MatmulPrecision current_matmul_precision();

/// A matrix of weights. With native bf16, its copy in that is kept until it changes.
class Matrix {
 public:
  Matrix() = default;
  /// Its shape is (outputs, inputs), or the reverse if it is transposed.
  explicit Matrix(torch::Tensor weights, bool is_transposed = false)
      : weights_(std::move(weights)), is_transposed_(is_transposed) {}

  [[nodiscard]] const torch::Tensor& weights() const { return weights_; }
  [[nodiscard]] bool is_transposed() const { return is_transposed_; }
  /// In the type that these products take, and outside autograd.
  [[nodiscard]] torch::Tensor for_matmul(MatmulPrecision precision) const;

 private:
  torch::Tensor weights_;
  bool is_transposed_ = false;
  mutable torch::Tensor in_bf16_;
  mutable std::int64_t version_in_bf16_ = -1;
};

/// `bias` may be undefined, here and below.
torch::Tensor linear(const torch::Tensor& input, const Matrix& matrix, const torch::Tensor& bias,
                     MatmulPrecision precision);

/// The sum of the cross-entropies of `linear(input, matrix)`, whose logits are never copied.
/// `input` has a row for each label, and none of those is `no_label`.
torch::Tensor linear_cross_entropy(const torch::Tensor& input, const Matrix& matrix,
                                   const torch::Tensor& labels, MatmulPrecision precision);

/// Layer norm or, if it does not centre, RMS norm.
torch::Tensor normalize(const torch::Tensor& input, const torch::Tensor& scale,
                        const torch::Tensor& bias, double epsilon, bool subtracts_mean);

torch::Tensor activate(const torch::Tensor& input, kernels::Activation activation);

/// Dropout's factors, from one draw of LibTorch's default generator, whose own take one thread.
torch::Tensor dropout_mask(torch::IntArrayRef sizes, double probability);

struct AttentionSettings {
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  double scale = 1;
  MatmulPrecision precision = MatmulPrecision::fp32;
};

/// Causal. `input` is (rows, length, queries and keys and values). `mask` is undefined, or
/// dropout's factors, as (rows, heads, length, length).
torch::Tensor attend(const torch::Tensor& input, const torch::Tensor& mask,
                     const AttentionSettings& settings);

}  // namespace waypost::trainer::fused
