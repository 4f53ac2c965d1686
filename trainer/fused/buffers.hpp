// Helpers with which the autograd nodes in this folder hand tensors to kernels/ as raw buffers.
// Only this folder's sources include it.
#pragma once

#include <cstddef>

#include <torch/csrc/autograd/custom_function.h>
#include <torch/types.h>

#include "kernels/layers.hpp"

namespace waypost::trainer::fused {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Returns the data of an fp32 tensor, or null for an undefined one.
inline float* floats_of(const torch::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

inline std::size_t size_of(const torch::Tensor& tensor, std::int64_t dimension) {
  return static_cast<std::size_t>(tensor.size(dimension));
}

/// Views a contiguous tensor as rows of its last dimension.
inline kernels::Shape rows_of(const torch::Tensor& tensor) {
  return {static_cast<std::size_t>(tensor.numel()) / size_of(tensor, -1), size_of(tensor, -1)};
}

inline torch::Tensor new_floats(torch::IntArrayRef sizes) {
  return at::empty(sizes, torch::kFloat);
}

/// Autograd counts an optional tensor among a node's inputs only if it is there.
inline std::optional<torch::Tensor> if_defined(const torch::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

}  // namespace waypost::trainer::fused
