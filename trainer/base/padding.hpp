// Joins tensors of uneven sizes, for collating examples and for gathering predictions.
#pragma once

#include <algorithm>
#include <vector>

#include <waypost/trainer/data.hpp>

#include "trainer/base/messages.hpp"

namespace waypost::trainer {

/// Concatenates `parts`, which must not be empty, along the first dimension. Each other dimension
/// is padded at its end to the largest size. Throws `invalid` if the numbers of dimensions differ.
inline torch::Tensor join_padded(const std::vector<torch::Tensor>& parts, std::int64_t padding) {
  std::vector<std::int64_t> sizes = parts.front().sizes().vec();
  for (const torch::Tensor& part : parts) {
    require(part.dim() == std::ssize(sizes) && !sizes.empty(),
            "tensors of one name need rows with equally many dimensions");
    std::ranges::transform(sizes, part.sizes(), sizes.begin(), std::ranges::max);
  }
  std::vector<torch::Tensor> padded;
  for (const torch::Tensor& part : parts) {
    std::vector<std::int64_t> margins;
    for (std::size_t dimension = sizes.size() - 1; dimension > 0; --dimension)
      margins.insert(margins.end(), {0, sizes[dimension] - part.sizes()[dimension]});
    const bool fits = std::ranges::count(margins, 0) == std::ssize(margins);
    padded.push_back(fits ? part : torch::constant_pad_nd(part, margins, padding));
  }
  return torch::cat(padded);
}

}  // namespace waypost::trainer
