// The operations of operations.hpp on a CPU, each as one autograd node over the kernels in
// kernels/. Activations are always fp32, and only the matrix products round to bf16 under autocast.
// The operations that multiply by weights are in fused_linear.cpp, and the others in fused.cpp.
#pragma once

#include "kernels/matrix.hpp"
#include "trainer/layers/operations.hpp"

namespace waypost::trainer {

/// How matrices are multiplied.
struct Matmul {
  kernels::Arithmetic arithmetic = kernels::Arithmetic::fp32;
  /// Whether LibTorch multiplies by the weights, in bf16. That is for CPUs with AMX, which our
  /// kernels do not use.
  bool is_by_libtorch = false;
};

class FusedOperations : public Operations {
 public:
  explicit FusedOperations(Matmul under_autocast) : under_autocast_(under_autocast) {}

  [[nodiscard]] torch::Tensor project(const torch::Tensor& input,
                                      const std::vector<const Projection*>& layers,
                                      bool is_training) const override;
  [[nodiscard]] torch::Tensor normalize(const torch::Tensor& input,
                                        const Norm& norm) const override;
  [[nodiscard]] torch::Tensor activate(const torch::Tensor& input, kernels::Activation activation,
                                       bool is_gated) const override;
  [[nodiscard]] torch::Tensor drop(const torch::Tensor& input, double probability) const override;
  [[nodiscard]] torch::Tensor rotate(const torch::Tensor& input, const Rotation& rotation,
                                     const AttentionSettings& settings) const override;
  [[nodiscard]] torch::Tensor attend(const torch::Tensor& input,
                                     const AttentionSettings& settings) const override;
  [[nodiscard]] torch::Tensor linear_cross_entropy(const torch::Tensor& input,
                                                   const torch::Tensor& weights,
                                                   const torch::Tensor& labels, double cap,
                                                   std::int64_t logit_rows) const override;

 private:
  [[nodiscard]] Matmul current_matmul() const;

  Matmul under_autocast_;
};

/// Returns the fused operations with this CPU's fastest way to multiply in bf16.
const Operations& fused_operations();

}  // namespace waypost::trainer
