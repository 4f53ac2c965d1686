// A blocked GEMM in the manner of BLIS. A block of the right operand is packed to stay in the L2
// cache, and a few rows of the left operand at a time are packed and multiplied by it. A product
// with a single row is bound by the memory's speed, and reads the right operand in place.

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

#include "kernels/vectors-inl.hpp"
// What follows needs the file above.
#include "kernels/tiles-inl.hpp"

namespace {

// CPUs with AVX-512 have an L2 cache of 1 MiB or more, and others have 512 KiB or less.
constexpr std::size_t block_chunks_max = 320 / lanes;
constexpr std::size_t block_words_max = lanes == 16 ? 128 * 1024 : 64 * 1024;
constexpr std::size_t block_columns_max = 512;
/// A transposed left operand is packed in squares, so its block has whole squares and whole tiles.
constexpr std::size_t transposed_block_rows = 48;

/// One thread's packed copies of the current blocks of the two operands.
struct PackedBlocks {
  alignas(64) std::array<float, block_words_max> right;
  alignas(64) std::array<float, PackedLeft::size(transposed_block_rows, block_chunks_max)> left;
};

/// Divides a GEMM into blocks. The chunks of the added product follow those of the first along the
/// depth. The division does not depend on the threads, and so neither does the rounding.
class BlockedGemm {
 public:
  explicit BlockedGemm(const GemmArgs& args)
      : args_(&args),
        chunk_depth_(chunk_depth(args.arithmetic)),
        chunks_(ceil_div(args.product.depth, chunk_depth_) +
                ceil_div(args.added.depth, chunk_depth_)),
        block_chunks_(even_part(std::max<std::size_t>(chunks_, 1), block_chunks_max)),
        block_width_(
            even_part(ceil_div(args.result.columns, tile_columns),
                      std::min(block_columns_max, block_words_max / (block_chunks_ * lanes)) /
                          tile_columns)) {}

  void run(const ParallelFor& parallel_for) const {
    const Result& result = args_->result;
    const std::size_t strips = ceil_div(result.rows, tile_rows);
    const std::size_t width = ceil_div(result.columns, tile_columns);
    const std::size_t cost = tile_rows * tile_columns * chunks_;
    if (result.rows >= result.columns && result.columns * chunks_ * lanes <= block_words_max / 2) {
      // The right operand is cheap to pack again. The rows are split as the other layers split
      // them, so that each core finds its rows in its own cache.
      parallel_by_cost(parallel_for, strips, cost * width,
                       [&](std::size_t first, std::size_t end) HWY_ATTR {
                         for (std::size_t column = 0; column < width; column += block_width_)
                           multiply_strips(first, end, column * tile_columns);
                       });
      return;
    }
    // The tiles are numbered block by block, so that few blocks are packed by more than one thread.
    // A thread takes each strip of a block that begins in its range.
    parallel_by_cost(
        parallel_for, strips * width, cost, [&](std::size_t first, std::size_t end) HWY_ATTR {
          for (std::size_t column = 0; column < width; column += block_width_) {
            const auto strip_at = [&](std::size_t tile) {
              const std::size_t inside = tile - std::min(tile, column * strips);
              return std::min(strips, ceil_div(inside, std::min(block_width_, width - column)));
            };
            multiply_strips(strip_at(first), strip_at(end), column * tile_columns);
          }
        });
  }

 private:
  /// Returns the size of the fewest equal parts of `whole` that are no larger than `most`.
  static std::size_t even_part(std::size_t whole, std::size_t most) {
    return ceil_div(whole, ceil_div(whole, most));
  }

  /// Returns the parts of the two products that fall into the block which begins at this chunk.
  [[nodiscard]] std::array<Product, 2> products_from(std::size_t chunk) const {
    std::array parts{args_->product, args_->added};
    std::size_t skipped = chunk * chunk_depth_;
    std::size_t room = block_chunks_ * chunk_depth_;
    for (Product& part : parts) {
      const std::size_t start = std::min(skipped, part.depth);
      skipped -= round_up(start, chunk_depth_);
      part = {part.left.from(0, start), part.right.from(start, 0),
              std::min(room, part.depth - start)};
      room -= round_up(part.depth, chunk_depth_);
    }
    return parts;
  }

  void multiply_strips(std::size_t first_strip, std::size_t end_strip, std::size_t column) const {
    if (first_strip == end_strip) return;
    thread_local const auto packed = std::make_unique<PackedBlocks>();
    const PackedLeft left{packed->left.data(), block_chunks_};
    const PackedRight right{packed->right.data(), block_chunks_};
    const Arithmetic arithmetic = args_->arithmetic;
    const Result& whole = args_->result;
    const std::size_t end_row = std::min(end_strip * tile_rows, whole.rows);
    const bool is_transposed = args_->product.left.is_transposed;
    const std::size_t block_rows = is_transposed ? transposed_block_rows : tile_rows;
    Result result = whole;
    result.columns = std::min(block_width_ * tile_columns, whole.columns - column);
    if (whole.bias != nullptr) result.bias += column;
    std::size_t chunk = 0;
    do {
      const auto [first, second] = products_from(chunk);
      const std::size_t second_chunk = ceil_div(first.depth, chunk_depth_);
      pack_right(first.right.from(0, column), first.depth, result.columns, arithmetic, right);
      if (second.depth > 0) {
        pack_right(second.right.from(0, column), second.depth, result.columns, arithmetic,
                   right.from_chunk(second_chunk));
      }
      for (std::size_t row = first_strip * tile_rows; row < end_row; row += block_rows) {
        result.data = whole.data + (row * whole.stride) + column;
        result.rows = std::min(block_rows, end_row - row);
        pack_left(first.left.from(row, 0), result.rows, first.depth, arithmetic, left);
        if (second.depth > 0) {
          pack_left(second.left.from(row, 0), result.rows, second.depth, arithmetic,
                    left.from_chunk(second_chunk));
        }
        const bool prefetches = !is_transposed && row + block_rows < end_row;
        multiply_packed(left, right, std::min(block_chunks_, chunks_ - chunk), arithmetic, result,
                        prefetches ? first.left.from(row + block_rows, 0) : MatrixView());
      }
      result.accumulates = true;
      chunk += block_chunks_;
    } while (chunk < chunks_);
  }

  const GemmArgs* args_;
  std::size_t chunk_depth_;
  std::size_t chunks_;
  std::size_t block_chunks_;
  /// The number of tiles side by side in a block.
  std::size_t block_width_;
};

template <typename Element, bool is_whole>
HWY_INLINE Vector load_range(const Element* row, LaneRange<is_whole> range) {
  return is_whole ? load_widened(row + range.at) : load_widened(row + range.at, range.count);
}

/// Adds the product of a single row to the result's columns from `first` to `end`.
template <typename Element>
void add_row_product(const Product& product, const Result& result, std::size_t first,
                     std::size_t end) {
  constexpr std::size_t prefetched_elements = 4096 / sizeof(Element);
  const auto* const left = static_cast<const float*>(product.left.data);
  const auto* const right = static_cast<const Element*>(product.right.data);
  const std::size_t stride = product.right.stride;
  if (product.right.is_transposed) {
    for (std::size_t column = first; column < end; ++column) {
      const Element* const weights = right + (column * stride);
      // Two sums take turns, so that no addition waits for the one before.
      std::array sums{splat(0), splat(0)};
      for_each_vector(product.depth, [&](auto range) HWY_ATTR {
        __builtin_prefetch(weights + range.at + prefetched_elements, 0, 2);
        sums = {sums[1], hn::MulAdd(range.load(left), load_range(weights, range), sums[0])};
      });
      result.data[column] += result.scale * hn::ReduceSum(floats, sums[0] + sums[1]);
    }
    return;
  }
  for (std::size_t k = 0; k < product.depth; ++k) {
    const Element* const weights = right + (k * stride) + first;
    const Vector factor = splat(result.scale * left[k]);
    float* const sums = result.data + first;
    for_each_vector(end - first, [=](auto range) HWY_ATTR {
      __builtin_prefetch(weights + range.at + (2 * stride), 0, 2);
      range.store(sums, hn::MulAdd(factor, load_range(weights, range), range.load(sums)));
    });
  }
}

void multiply_row(const GemmArgs& args, std::size_t first, std::size_t end) {
  using enum ElementType;
  const Result& result = args.result;
  for (std::size_t column = first; column < end && !result.accumulates; ++column)
    result.data[column] = result.bias == nullptr ? 0 : result.bias[column];
  for (const Product& product : {args.product, args.added}) {
    if (product.right.type == fp32) add_row_product<float>(product, result, first, end);
    if (product.right.type == bf16) add_row_product<hwy::bfloat16_t>(product, result, first, end);
    if (product.right.type == fp16) add_row_product<hwy::float16_t>(product, result, first, end);
  }
}

void gemm_all(const GemmArgs& args, const ParallelFor& parallel_for) {
  if (args.result.rows > 1 || args.arithmetic != Arithmetic::fp32 ||
      args.product.left.is_transposed || args.added.left.is_transposed) {
    BlockedGemm(args).run(parallel_for);
    return;
  }
  parallel_by_cost(parallel_for, args.result.columns, args.product.depth,
                   [&](std::size_t first, std::size_t end)
                       HWY_ATTR { multiply_row(args, first, end); });
}

bool has_bf16_dot_product() { return HWY_NATIVE_DOT_BF16 != 0; }

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {

HWY_EXPORT(gemm_all);
HWY_EXPORT(has_bf16_dot_product);

Arithmetic fastest_bf16() {
  return HWY_DYNAMIC_DISPATCH(has_bf16_dot_product)() ? Arithmetic::paired_bf16
                                                      : Arithmetic::rounded_bf16;
}

void gemm(const GemmArgs& args, const ParallelFor& parallel_for) {
  if (args.result.rows > 0 && args.result.columns > 0)
    HWY_DYNAMIC_DISPATCH(gemm_all)(args, parallel_for);
}

}  // namespace waypost::kernels
#endif
