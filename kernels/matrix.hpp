// Matrix multiplication (GEMM) for the linear layers. The right operand may be fp32, bf16 or fp16.
// The left operand, the sums and the result are always fp32.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/parallel.hpp"

namespace waypost::kernels {

enum class ElementType : std::uint8_t { fp32, bf16, fp16 };

/// How the operands' elements are multiplied.
enum class Arithmetic : std::uint8_t {
  fp32,
  /// Both operands are rounded to bf16, and multiplied by the fp32 instructions.
  rounded_bf16,
  /// Both operands are rounded to bf16, and multiplied two at a time by the dot product of AVX-512
  /// BF16. Other CPUs emulate that instruction slowly, which serves the tests.
  paired_bf16,
};

/// Returns the faster of the two kinds of bf16 arithmetic on this CPU.
Arithmetic fastest_bf16();

/// A matrix whose rows, or whose columns if it is transposed, lie `stride` elements apart.
struct MatrixView {
  [[nodiscard]] MatrixView transposed() const { return {data, stride, !is_transposed, type}; }
  [[nodiscard]] std::size_t element_bytes() const { return type == ElementType::fp32 ? 4 : 2; }
  /// Returns the part of the matrix that begins at this element.
  [[nodiscard]] MatrixView from(std::size_t row, std::size_t column) const {
    const std::size_t offset = is_transposed ? (column * stride) + row : (row * stride) + column;
    return {static_cast<const char*>(data) + (offset * element_bytes()), stride, is_transposed,
            type};
  }

  const void* data = nullptr;
  std::size_t stride = 0;
  bool is_transposed = false;
  ElementType type = ElementType::fp32;
};

/// The product of `left`, which has `depth` columns, and `right`, which has `depth` rows.
struct Product {
  MatrixView left{};
  MatrixView right{};
  std::size_t depth = 0;
};

/// A matrix that receives `scale` times a product.
struct Result {
  float* data = nullptr;
  std::size_t stride = 0;
  std::size_t rows = 0;
  std::size_t columns = 0;
  /// Whether to add to what the matrix holds, instead of overwriting it.
  bool accumulates = false;
  float scale = 1;
  /// Null, or `columns` values to add to each row. It is ignored with `accumulates`.
  const float* bias = nullptr;
};

struct GemmArgs {
  Result result{};
  Product product{};
  /// A second product to add to the first, such as LoRA's. Both are summed in one pass over the
  /// result, which would otherwise take longer than a shallow product itself.
  Product added{};
  Arithmetic arithmetic = Arithmetic::fp32;
};

/// The result must not overlap the operands.
void gemm(const GemmArgs& args, const ParallelFor& parallel_for);

}  // namespace waypost::kernels
