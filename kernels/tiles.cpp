// The micro-kernel of every matrix product: it sums one tile of the result in registers, from
// operands that are packed as tiles-inl.hpp describes.

#include <array>

#include "kernels/matrix.hpp"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tiles.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must precede Highway's other headers.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {

#include "kernels/vectors-inl.hpp"
// What follows needs the file above.
#include "kernels/tiles-inl.hpp"

namespace {

/// Adds the products of two vectors of words to `sum`.
template <bool is_paired>
HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector sum) {
  if constexpr (!is_paired) return hn::MulAdd(left, right, sum);
  const hn::Repartition<hwy::bfloat16_t, Floats> halves;
  // The native instruction adds both products to `sum`, and its emulation adds one to `rest`.
  Vector rest = splat(0);
  sum = hn::ReorderWidenMulAccumulate(floats, hn::BitCast(halves, left), hn::BitCast(halves, right),
                                      sum, rest);
  return hn::RearrangeToOddPlusEven(sum, rest);
}

/// One tile's packed operands, and two rows of `upcoming` for it to prefetch.
struct Tile {
  const float* left;
  const float* right;
  std::size_t chunks;
  const float* upcoming;
  std::size_t upcoming_stride;
};

/// Stores a tile that the result's edge cuts short.
HWY_NOINLINE void store_edge(const float* sums, std::size_t width, const Result& result) {
  for (std::size_t row = 0; row < result.rows; ++row) {
    float* const target = result.data + (row * result.stride);
    const float* const base = result.accumulates ? target : result.bias;
    for_each_vector(result.columns, [&](auto range) HWY_ATTR {
      range.store(target, hn::MulAdd(range.load(sums + (row * width)), splat(result.scale),
                                     base == nullptr ? splat(0) : range.load(base)));
    });
  }
}

template <std::size_t rows, std::size_t vectors>
HWY_INLINE void store_tile(const std::array<Vector, rows * vectors>& sums, const Result& result) {
  if (result.rows < rows || result.columns < vectors * lanes) {
    std::array<float, rows * vectors * lanes> spilled;
    HWY_UNROLL(24)
    for (std::size_t index = 0; index < sums.size(); ++index)
      hn::StoreU(sums[index], floats, &spilled[index * lanes]);
    store_edge(spilled.data(), vectors * lanes, result);
    return;
  }
  const Vector scale = splat(result.scale);
  const std::size_t stride = result.stride;
  const std::size_t base_stride = result.accumulates ? stride : 0;
  float* const target = result.data;
  const float* const base = result.accumulates ? target : result.bias;
  HWY_UNROLL(24)
  for (std::size_t index = 0; index < sums.size(); ++index) {
    const std::size_t row = index / vectors;
    const std::size_t column = index % vectors * lanes;
    const Vector added =
        base == nullptr ? splat(0) : hn::LoadU(floats, base + (row * base_stride) + column);
    hn::StoreU(hn::MulAdd(sums[index], scale, added), floats, target + (row * stride) + column);
  }
}

/// Prefetches one chunk's share of the result and of the upcoming rows. The requests are spread
/// over the chunks, because a burst of them would stall the loads of the operands.
template <std::size_t word_depth>
HWY_INLINE void prefetch_share(const Tile& tile, const Result& result, std::size_t chunk) {
  constexpr int into_l2 = 2;
  if (chunk < result.rows) {
    hwy::Prefetch(result.data + (chunk * result.stride));
    hwy::Prefetch(result.data + (chunk * result.stride) + tile_columns - 1);
  }
  if (tile.upcoming == nullptr) return;
  for (std::size_t part = 0; part < word_depth; ++part) {
    const float* const at = tile.upcoming + (((chunk * word_depth) + part) * lanes);
    __builtin_prefetch(at, 0, into_l2);
    __builtin_prefetch(at + tile.upcoming_stride, 0, into_l2);
  }
}

template <bool is_paired, std::size_t rows, std::size_t vectors>
HWY_NOINLINE void multiply_tile(const Tile& tile, const Result& result) {
  constexpr std::size_t prefetched_words = 12;
  std::array<Vector, rows * vectors> sums;
  HWY_UNROLL(24)
  for (Vector& sum : sums) sum = splat(0);
  const float* HWY_RESTRICT left = tile.left;
  const float* HWY_RESTRICT right = tile.right;
  for (std::size_t chunk = 0; chunk < tile.chunks; ++chunk, left += tile_rows * lanes) {
    prefetch_share<is_paired ? 2 : 1>(tile, result, chunk);
    HWY_UNROLL(4)
    for (std::size_t word = 0; word < lanes; ++word, right += tile_columns) {
      std::array<Vector, vectors> columns;
      HWY_UNROLL(2)
      for (std::size_t index = 0; index < vectors; ++index) {
        columns[index] = hn::Load(floats, right + (index * lanes));
        if (index * lanes % 16 == 0)
          hwy::Prefetch(right + (prefetched_words * tile_columns) + (index * lanes));
      }
      HWY_UNROLL(24)
      for (std::size_t index = 0; index < sums.size(); ++index) {
        const Vector factor = splat(left[(index / vectors * lanes) + word]);
        sums[index] = multiply_add<is_paired>(factor, columns[index % vectors], sums[index]);
      }
    }
  }
  store_tile<rows, vectors>(sums, result);
}

using TileKernel = void (*)(const Tile&, const Result&);

/// Returns the kernel for the smallest tile that covers `result`.
template <bool is_paired>
TileKernel kernel_for(const Result& result) {
  constexpr std::size_t step = tile_rows_min;
  static constexpr std::array<TileKernel, 6> kernels{
      multiply_tile<is_paired, step, 1>,     multiply_tile<is_paired, step, 2>,
      multiply_tile<is_paired, 2 * step, 1>, multiply_tile<is_paired, 2 * step, 2>,
      multiply_tile<is_paired, 3 * step, 1>, multiply_tile<is_paired, 3 * step, 2>};
  return kernels[((result.rows - 1) / step * 2) + ((result.columns - 1) / lanes)];
}

}  // namespace

void multiply_packed(PackedLeft left, PackedRight right, std::size_t chunks, Arithmetic arithmetic,
                     const Result& result, MatrixView upcoming) {
  const auto* const upcoming_rows = static_cast<const float*>(upcoming.data);
  Result part = result;
  for (std::size_t row = 0; row < result.rows; row += tile_rows) {
    part.rows = std::min(tile_rows, result.rows - row);
    for (std::size_t column = 0; column < result.columns; column += tile_columns) {
      part.data = result.data + (row * result.stride) + column;
      part.columns = std::min(tile_columns, result.columns - column);
      part.bias = result.bias == nullptr ? nullptr : result.bias + column;
      const std::size_t upcoming_row = 2 * (column / tile_columns);
      const bool prefetches = upcoming_rows != nullptr && upcoming_row < tile_rows;
      const TileKernel kernel =
          arithmetic == Arithmetic::paired_bf16 ? kernel_for<true>(part) : kernel_for<false>(part);
      kernel({left.strip_of(row), right.strip_of(column), chunks,
              prefetches ? upcoming_rows + (upcoming_row * upcoming.stride) : nullptr,
              upcoming.stride},
             part);
    }
  }
}

}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
