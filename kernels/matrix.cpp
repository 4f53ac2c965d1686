// A blocked GEMM in the manner of BLIS. A block of the right operand is packed into panels that
// stay in the L2 cache. A few rows of the left operand stay in L1 while they meet each panel, and
// each such tile of the result is summed in registers. `k` is the index along the depth of the
// sums.

#include "kernels/matrix.hpp"

#include <array>
#include <memory>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matrix.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must precede Highway's other headers.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/vectors-inl.hpp"

// A tile's sums take 2 × `tile_rows` registers, of the 32 that AVX-512 has and the 16 of the
// others.
constexpr std::size_t tile_rows = lanes == 16 ? 12 : 6;
constexpr std::size_t tile_columns = 2 * lanes;
constexpr std::size_t block_rows = 48;
constexpr std::size_t block_columns = 256;
constexpr std::size_t block_depth = 256;
/// This is no power of two, so that a tile's rows fall into different sets of the cache.
constexpr std::size_t packed_row_stride = block_depth + 16;

/// One thread's packed copies of the current blocks of the two operands.
struct Packed {
  alignas(64) std::array<float, block_depth * block_columns> right;
  alignas(64) std::array<float, (block_rows * packed_row_stride) + lanes> left;
};

constexpr std::size_t ceil_div(std::size_t count, std::size_t unit) {
  return (count + unit - 1) / unit;
}

/// A part of an operand: what `count` of the result's rows or columns need of `depth` values of
/// `k`.
struct SubMatrix {
  const float* data;
  std::size_t stride;
  std::size_t count;
  std::size_t depth;
};

/// Returns how far apart panels of this width lie. Where the width is no whole number of vectors, a
/// gap follows each panel, which takes the store that overhangs its end.
constexpr std::size_t panel_distance(std::size_t width, std::size_t depth) {
  return width * (depth + (width % lanes == 0 ? 0 : 2));
}

/// Packs a source whose elements for one `k` are adjacent into panels of `width`, padded with
/// zeros.
template <std::size_t width>
HWY_NOINLINE void pack_contiguous(const SubMatrix source, float* HWY_RESTRICT to) {
  constexpr std::size_t span = ceil_div(width, lanes) * lanes;
  constexpr std::size_t run = 8;
  const std::size_t distance = panel_distance(width, source.depth);
  // A few rows at a time, so that whole lines of the cache are read and written.
  for (std::size_t start = 0; start < source.depth; start += run) {
    const std::size_t rows = std::min(run, source.depth - start);
    for (std::size_t first = 0; first < source.count; first += width) {
      const float* from = source.data + (start * source.stride) + first;
      float* target = to + (first / width * distance) + (start * width);
      const std::size_t left = source.count - first;
      for (std::size_t row = 0; row < rows; ++row, from += source.stride, target += width) {
        hwy::Prefetch(from + (run * source.stride));
        HWY_UNROLL(4)
        for (std::size_t at = 0; at < span; at += lanes) {
          hn::StoreU(HWY_LIKELY(left >= span)
                         ? hn::LoadU(floats, from + at)
                         : hn::LoadN(floats, from + at, left - std::min(left, at)),
                     floats, target + at);
        }
      }
    }
  }
}

/// Packs the same panels from a source whose elements along `k` are adjacent, by transposing
/// squares of 4 × 4.
HWY_NOINLINE void pack_transposed(const SubMatrix source, float* HWY_RESTRICT to) {
  const hn::FixedTag<float, 4> four;
  const hn::FixedTag<double, 2> pairs;
  for (std::size_t line = 0; line < ceil_div(source.count, tile_columns) * tile_columns;
       line += 4) {
    float* const target =
        to + (line / tile_columns * tile_columns * source.depth) + (line % tile_columns);
    const float* const from = source.data + (line * source.stride);
    std::size_t k = 0;
    for (; line + 4 <= source.count && k + 4 <= source.depth; k += 4) {
      const auto load = [&](std::size_t row)
                            HWY_ATTR { return hn::LoadU(four, from + (row * source.stride) + k); };
      const auto store_two = [&](std::size_t first, auto upper, auto lower) HWY_ATTR {
        const auto left = hn::BitCast(pairs, upper);
        const auto right = hn::BitCast(pairs, lower);
        float* const at = target + ((k + first) * tile_columns);
        hn::Store(hn::BitCast(four, hn::InterleaveLower(pairs, left, right)), four, at);
        hn::Store(hn::BitCast(four, hn::InterleaveUpper(pairs, left, right)), four,
                  at + tile_columns);
      };
      hwy::Prefetch(from + ((4 + (k / 4 % 4)) * source.stride) + k);
      store_two(0, hn::InterleaveLower(four, load(0), load(1)),
                hn::InterleaveLower(four, load(2), load(3)));
      store_two(2, hn::InterleaveUpper(four, load(0), load(1)),
                hn::InterleaveUpper(four, load(2), load(3)));
    }
    for (; k < source.depth; ++k) {
      for (std::size_t row = 0; row < 4; ++row)
        target[(k * tile_columns) + row] =
            line + row < source.count ? from[(row * source.stride) + k] : 0;
    }
  }
}

/// Copies rows as they are, `packed_row_stride` apart, and fills the last tile with rows of zeros.
HWY_NOINLINE void pack_rows(const SubMatrix source, float* HWY_RESTRICT to) {
  for (std::size_t row = 0; row < source.count; ++row) {
    const float* const from = source.data + (row * source.stride);
    for_each_vector(source.depth, [=](auto range) HWY_ATTR {
      hwy::Prefetch(from + (2 * source.stride) + range.at);
      hn::Store(range.load(from), floats, to + (row * packed_row_stride) + range.at);
    });
  }
  std::fill(to + (source.count * packed_row_stride),
            to + (ceil_div(source.count, tile_rows) * tile_rows * packed_row_stride), 0.0F);
}

void round_to_bf16(float* values, std::size_t count) {
  for (std::size_t at = 0; at < count; at += lanes) {
    const auto bits = with_bf16_rounding(hn::Load(floats, values + at));
    hn::Store(hn::BitCast(floats, hn::And(bits, hn::Set(words, 0xFFFF0000U))), floats, values + at);
  }
}

/// Where a tile's sums are stored. They are scaled and added to `base`, which is null, the bias
/// with a stride of 0, or the result itself.
struct Target {
  float* data;
  std::size_t stride;
  const float* base;
  std::size_t base_stride;
  std::size_t rows;
  std::size_t columns;
  float scale;
};

using Sums = std::array<Vector, 2 * tile_rows>;

/// Stores a tile that the result's edge cuts short.
HWY_NOINLINE void store_edge(const float* sums, const Target& target) {
  for (std::size_t row = 0; row < target.rows; ++row) {
    for_each_vector(target.columns, [&](auto range) HWY_ATTR {
      const Vector base =
          target.base == nullptr ? splat(0) : range.load(target.base + (row * target.base_stride));
      range.store(target.data + (row * target.stride),
                  hn::MulAdd(range.load(sums + (row * tile_columns)), splat(target.scale), base));
    });
  }
}

/// The micro-kernel. The two strides are the steps through packed `left` for one row and for one
/// `k`.
template <std::size_t row_stride, std::size_t depth_stride>
HWY_NOINLINE void multiply_tile(const float* HWY_RESTRICT left, const float* HWY_RESTRICT right,
                                std::size_t depth, const Target& target) {
  Sums sums;
  HWY_UNROLL(24)
  for (std::size_t index = 0; index < sums.size(); ++index) {
    sums[index] = splat(0);
    hwy::Prefetch(target.data + (index / 2 * target.stride) + (index % 2 * (tile_columns - 1)));
  }
  HWY_UNROLL(4)
  for (std::size_t k = 0; k < depth; ++k, left += depth_stride, right += tile_columns) {
    const Vector first = hn::Load(floats, right);
    const Vector second = hn::Load(floats, right + lanes);
    hwy::Prefetch(right + (16 * tile_columns));
    if constexpr (lanes == 16) hwy::Prefetch(right + (16 * tile_columns) + lanes);
    HWY_UNROLL(12)
    for (std::size_t row = 0; row < tile_rows; ++row) {
      const Vector factor = splat(left[row * row_stride]);
      sums[2 * row] = hn::MulAdd(factor, first, sums[2 * row]);
      sums[(2 * row) + 1] = hn::MulAdd(factor, second, sums[(2 * row) + 1]);
    }
  }
  const Target own = target;
  if (own.rows < tile_rows || own.columns < tile_columns) {
    std::array<float, tile_rows * tile_columns> spilled;
    HWY_UNROLL(24)
    for (std::size_t index = 0; index < sums.size(); ++index)
      hn::StoreU(sums[index], floats, &spilled[index * lanes]);
    store_edge(spilled.data(), own);
    return;
  }
  HWY_UNROLL(24)
  for (std::size_t index = 0; index < sums.size(); ++index) {
    const std::size_t column = index % 2 * lanes;
    const Vector base = own.base == nullptr
                            ? splat(0)
                            : hn::LoadU(floats, own.base + (index / 2 * own.base_stride) + column);
    hn::StoreU(hn::MulAdd(sums[index], splat(own.scale), base), floats,
               own.data + (index / 2 * own.stride) + column);
  }
}

/// A range of the result's rows and columns, and a range of `k`.
struct Block {
  std::size_t row;
  std::size_t rows;
  std::size_t column;
  std::size_t columns;
  std::size_t k;
  std::size_t depth;
};

void pack_right(const GemmArgs& args, const Block& block, float* to) {
  const auto [data, stride, is_transposed] = args.right;
  if (is_transposed) {
    pack_transposed({data + (block.column * stride) + block.k, stride, block.columns, block.depth},
                    to);
  } else {
    pack_contiguous<tile_columns>(
        {data + (block.k * stride) + block.column, stride, block.columns, block.depth}, to);
  }
  if (args.rounds_to_bf16)
    round_to_bf16(to, ceil_div(block.columns, tile_columns) * tile_columns * block.depth);
}

/// Returns how far apart the packed tiles lie.
std::size_t pack_left(const GemmArgs& args, const Block& block, float* to) {
  const auto [data, stride, is_transposed] = args.left;
  if (is_transposed) {
    pack_contiguous<tile_rows>(
        {data + (block.k * stride) + block.row, stride, block.rows, block.depth}, to);
    const std::size_t distance = panel_distance(tile_rows, block.depth);
    if (args.rounds_to_bf16) round_to_bf16(to, ceil_div(block.rows, tile_rows) * distance);
    return distance;
  }
  pack_rows({data + (block.row * stride) + block.k, stride, block.rows, block.depth}, to);
  for (std::size_t row = 0; args.rounds_to_bf16 && row < block.rows; ++row)
    round_to_bf16(to + (row * packed_row_stride), block.depth);
  return tile_rows * packed_row_stride;
}

void multiply_block(const GemmArgs& args, const Block& block, Packed& packed) {
  const std::size_t tile_distance = pack_left(args, block, packed.left.data());
  const auto tile_kernel =
      args.left.is_transposed ? multiply_tile<1, tile_rows> : multiply_tile<packed_row_stride, 1>;
  const bool adds_to_result = args.accumulates || block.k > 0;
  for (std::size_t row = 0; row < block.rows; row += tile_rows) {
    for (std::size_t column = 0; column < block.columns; column += tile_columns) {
      float* const result =
          args.result + ((block.row + row) * args.result_stride) + block.column + column;
      const float* const bias = args.bias == nullptr ? nullptr : args.bias + block.column + column;
      tile_kernel(&packed.left[row / tile_rows * tile_distance],
                  &packed.right[column * block.depth], block.depth,
                  {result, args.result_stride, adds_to_result ? result : bias,
                   adds_to_result ? args.result_stride : 0, std::min(tile_rows, block.rows - row),
                   std::min(tile_columns, block.columns - column), args.scale});
    }
  }
}

/// Computes one thread's rows and columns. The sums are split at the same values of `k` whichever
/// those are, so their rounding does not depend on the number of threads.
void multiply_part(const GemmArgs& args, std::size_t first_row, std::size_t end_row,
                   std::size_t column, std::size_t columns) {
  thread_local const auto packed = std::make_unique<Packed>();
  const std::size_t depth =
      ceil_div(args.depth, std::max<std::size_t>(ceil_div(args.depth, block_depth), 1));
  std::size_t k = 0;
  do {
    Block block{first_row, 0, column, columns, k, std::min(depth, args.depth - k)};
    pack_right(args, block, packed->right.data());
    for (; block.row < end_row; block.row += block_rows) {
      block.rows = std::min(block_rows, end_row - block.row);
      multiply_block(args, block, *packed);
    }
    k += depth;
  } while (k < args.depth);
}

void gemm_all(const GemmArgs& args, const ParallelFor& parallel_for) {
  const std::size_t blocks = ceil_div(args.columns, block_columns);
  const std::size_t width = ceil_div(ceil_div(args.columns, blocks), tile_columns) * tile_columns;
  const std::size_t tiles = ceil_div(args.rows, tile_rows);
  const std::size_t cost = tile_rows * width * args.depth / lanes;
  const auto multiply_tiles = [&](std::size_t first, std::size_t end, std::size_t column) HWY_ATTR {
    multiply_part(args, first * tile_rows, std::min(end * tile_rows, args.rows), column,
                  std::min(width, args.columns - column));
  };
  if (args.rows >= args.columns) {
    // Split by rows, as the other layers are, so that each core finds its rows in its own cache.
    parallel_by_cost(parallel_for, tiles, cost * blocks,
                     [&](std::size_t first, std::size_t end) HWY_ATTR {
                       for (std::size_t column = 0; column < args.columns; column += width)
                         multiply_tiles(first, end, column);
                     });
    return;
  }
  // Split by blocks of columns, so that each part of the larger operand is packed by one thread.
  parallel_by_cost(parallel_for, ceil_div(args.columns, width) * tiles, cost,
                   [&](std::size_t first, std::size_t end) HWY_ATTR {
                     while (first < end) {
                       const std::size_t count = std::min(end - first, tiles - (first % tiles));
                       multiply_tiles(first % tiles, (first % tiles) + count,
                                      first / tiles * width);
                       first += count;
                     }
                   });
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {

HWY_EXPORT(gemm_all);

void gemm(const GemmArgs& args, const ParallelFor& parallel_for) {
  if (args.rows > 0 && args.columns > 0) HWY_DYNAMIC_DISPATCH(gemm_all)(args, parallel_for);
}

}  // namespace waypost::kernels
#endif
