// The micro-kernel of every matrix product: it sums one tile of the result in registers, from
// operands that are packed as tiles-inl.hpp describes.

#include <array>
#include <utility>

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

/// One tile's packed operands, and the rows of `upcoming` that it prefetches.
struct Tile {
  const float* left;
  const float* right;
  std::size_t chunks;
  const float* upcoming;
  std::size_t upcoming_stride;
  std::size_t upcoming_rows;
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
  constexpr std::size_t line_floats = 16;
  if (chunk < result.rows) {
    for (std::size_t column = 0; column < tile_columns; column += line_floats)
      hwy::Prefetch(result.data + (chunk * result.stride) + column);
  }
  for (std::size_t row = 0; row < tile.upcoming_rows; ++row) {
    const float* const start = tile.upcoming + (row * tile.upcoming_stride);
    for (std::size_t part = 0; part < word_depth; ++part)
      __builtin_prefetch(start + (((chunk * word_depth) + part) * lanes), 0, into_l2);
  }
}

template <bool is_paired, std::size_t rows, std::size_t vectors>
HWY_NOINLINE void multiply_tile(const Tile& tile, const Result& result) {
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
      HWY_UNROLL(4)
      for (std::size_t index = 0; index < vectors; ++index)
        columns[index] = hn::Load(floats, right + (index * lanes));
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

/// Returns the kernel for each size of a tile, by its rows first and then by its vectors.
template <bool is_paired, std::size_t... sizes>
constexpr auto tile_kernels(std::index_sequence<sizes...> /*all*/) {
  return std::array<TileKernel, sizeof...(sizes)>{
      multiply_tile<is_paired, ((sizes / tile_vectors) + 1) * tile_rows_min,
                    (sizes % tile_vectors) + 1>...};
}

/// Returns the kernel for the smallest tile that covers `result`.
TileKernel kernel_for(const Result& result, Arithmetic arithmetic) {
  constexpr auto sizes = std::make_index_sequence<tile_rows / tile_rows_min * tile_vectors>();
  static constexpr std::array kernels{tile_kernels<false>(sizes), tile_kernels<true>(sizes)};
  return kernels[arithmetic == Arithmetic::paired_bf16 ? 1 : 0]
                [((result.rows - 1) / tile_rows_min * tile_vectors) +
                 ((result.columns - 1) / lanes)];
}

}  // namespace

void multiply_packed(PackedLeft left, PackedRight right, std::size_t chunks, Arithmetic arithmetic,
                     const Result& result, MatrixView upcoming) {
  const auto* const next = static_cast<const float*>(upcoming.data);
  // The tiles share the upcoming rows among them.
  const std::size_t share =
      next == nullptr ? 0 : ceil_div(tile_rows, ceil_div(result.columns, tile_columns));
  Result part = result;
  for (std::size_t row = 0; row < result.rows; row += tile_rows) {
    part.rows = std::min(tile_rows, result.rows - row);
    for (std::size_t column = 0; column < result.columns; column += tile_columns) {
      part.data = result.data + (row * result.stride) + column;
      part.columns = std::min(tile_columns, result.columns - column);
      part.bias = result.bias == nullptr ? nullptr : result.bias + column;
      const std::size_t first = std::min(column / tile_columns * share, tile_rows);
      kernel_for(part, arithmetic)(
          {left.strip_of(row), right.strip_of(column), chunks, next + (first * upcoming.stride),
           upcoming.stride, std::min(share, tile_rows - first)},
          part);
    }
  }
}

}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
