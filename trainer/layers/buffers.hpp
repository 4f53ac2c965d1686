// Helpers with which the fused operations hand tensors to kernels/ as raw buffers.
#pragma once

#include <cstddef>

#include <torch/types.h>

#include "kernels/layers.hpp"
#include "trainer/base/threads.hpp"

namespace waypost::trainer {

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

/// Returns a new tensor with the shape of `like`, but with this last dimension.
inline torch::Tensor new_rows(const torch::Tensor& like, std::int64_t width) {
  c10::DimVector sizes(like.sizes());
  sizes.back() = width;
  return new_floats(sizes);
}

/// Returns the sum of a contiguous tensor's rows, which is the gradient of a bias.
inline torch::Tensor sum_of_rows(const torch::Tensor& gradient) {
  torch::Tensor sums = new_floats({gradient.size(-1)});
  kernels::sum_rows(rows_of(gradient), floats_of(gradient), floats_of(sums), on_libtorch_threads);
  return sums;
}

/// Draws only a seed from LibTorch's default generator, which would fill a mask on one thread.
inline kernels::Dropout draw_dropout(double probability) {
  if (probability == 0) return {};
  const auto seed = torch::empty({}, torch::kLong).random_().item<std::int64_t>();
  return {probability, static_cast<std::uint64_t>(seed)};
}

/// Applies dropout to a contiguous tensor. That is also how its gradient is found.
inline torch::Tensor dropped(const torch::Tensor& input, kernels::Dropout dropout) {
  if (dropout.probability == 0) return input;
  torch::Tensor output = new_floats(input.sizes());
  kernels::drop(dropout, static_cast<std::size_t>(input.numel()), floats_of(input),
                floats_of(output), on_libtorch_threads);
  return output;
}

}  // namespace waypost::trainer
