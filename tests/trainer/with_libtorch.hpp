// Lets a test use both Catch2 and LibTorch. It must be the test's last include.
#pragma once

#include <torch/utils.h>

// LibTorch's logging has a macro of this name too.
#undef CHECK
#include <catch2/catch_test_macros.hpp>

#include "tests/kernels/targets.hpp"

namespace waypost::test {

using TensorList = std::vector<torch::Tensor>;

/// The largest difference, as a share of the largest wanted value.
inline double relative_error(const torch::Tensor& got, const torch::Tensor& wanted) {
  if (wanted.numel() == 0) return got.numel() == 0 ? 0 : 1;
  return ((got.to(torch::kDouble) - wanted).abs().max() / wanted.abs().max().clamp_min(1e-20))
      .item<double>();
}

}  // namespace waypost::test
