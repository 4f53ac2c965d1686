// The operations of operations.hpp by LibTorch's plain operators, on any device. They are what
// `optimize=false` runs, and the reference of the tests. gpu.cpp replaces those that can be faster.
#pragma once

#include "trainer/layers/operations.hpp"

namespace waypost::trainer {

class LibTorchOperations : public Operations {
 public:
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
};

}  // namespace waypost::trainer
