// Matrix multiplication in fp32 (GEMM), for the linear layers and for attention.
#pragma once

#include <cstddef>

#include "kernels/parallel.hpp"

namespace waypost::kernels {

/// A matrix whose rows, or whose columns if it is transposed, lie `stride` floats apart.
struct MatrixView {
  [[nodiscard]] MatrixView transposed() const { return {data, stride, !is_transposed}; }

  const float* data = nullptr;
  std::size_t stride = 0;
  bool is_transposed = false;
};

/// Describes `result` = `scale` × `left` × `right`, where `left` is `rows` × `depth` and `right` is
/// `depth` × `columns`. The result must not overlap the operands.
struct GemmArgs {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t depth = 0;
  MatrixView left{};
  MatrixView right{};
  float* result = nullptr;
  std::size_t result_stride = 0;
  float scale = 1;
  /// Null, or `columns` values to add to each row. It is ignored with `accumulates`.
  const float* bias = nullptr;
  /// Whether to add to what `result` holds, instead of overwriting it.
  bool accumulates = false;
  /// Whether to round both operands to bf16 as they are read. The sums stay fp32, as in bf16
  /// hardware.
  bool rounds_to_bf16 = false;
};

void gemm(const GemmArgs& args, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
