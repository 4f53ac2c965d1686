#pragma once

#include <cstddef>

#include "kernels/parallel.hpp"

namespace waypost::kernels {

/// A matrix whose rows, or if it is transposed its columns, lie `stride` floats apart.
struct MatrixView {
  [[nodiscard]] MatrixView transposed() const { return {data, stride, !is_transposed}; }

  const float* data = nullptr;
  std::size_t stride = 0;
  bool is_transposed = false;
};

/// `result` = `scale` × `left` × `right`, plus `bias` in each row or what `result` held.
struct GemmArgs {
  std::size_t rows = 0;
  std::size_t columns = 0;
  /// The length of each sum.
  std::size_t depth = 0;
  MatrixView left{};
  MatrixView right{};
  float* result = nullptr;
  std::size_t result_stride = 0;
  float scale = 1;
  const float* bias = nullptr;
  bool accumulates = false;
  /// Rounds both factors to bf16 as they are read. The sums stay fp32, as in bf16 hardware.
  bool rounds_to_bf16 = false;
};

void gemm(const GemmArgs& args, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
