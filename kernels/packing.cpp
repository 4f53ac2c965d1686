// Packs the operands of a matrix product, in the layouts that tiles-inl.hpp describes. Packing also
// widens 16-bit weights and rounds to bf16, so neither needs a copy of a whole matrix.

#include <array>

#include "kernels/matrix.hpp"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/packing.cpp"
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

using Halves = hn::Repartition<hwy::bfloat16_t, Floats>;

/// Reads an operand as vectors of words. A line is a row of a left operand, or a column of a right
/// one. Everything outside the operand reads as zeros, unless the caller says with `is_inside` that
/// no check is needed.
template <typename Element, Arithmetic arithmetic>
struct WordReader {
  static constexpr bool is_paired = arithmetic == Arithmetic::paired_bf16;
  static constexpr bool is_bf16 = std::is_same_v<Element, hwy::bfloat16_t>;
  static constexpr std::size_t word_depth = is_paired ? 2 : 1;

  /// Returns `lanes` words of one line. The line's elements must be adjacent in memory.
  template <bool is_inside>
  [[nodiscard]] HWY_INLINE Vector along_depth(std::size_t line, std::size_t word) const {
    const std::size_t k = word * word_depth;
    if constexpr (is_paired && is_bf16 && is_inside) {
      return hn::BitCast(floats, hn::LoadU(Halves(), data + (line * stride) + k));
    } else if constexpr (is_paired) {
      return hn::BitCast(floats,
                         hn::OrderedDemote2To(Halves(), load<is_inside>(line, lines, k, depth),
                                              load<is_inside>(line, lines, k + lanes, depth)));
    } else {
      return rounded(load<is_inside>(line, lines, k, depth));
    }
  }

  /// Returns one word of `lanes` lines. The lines' elements at one depth must be adjacent.
  template <bool is_inside>
  [[nodiscard]] HWY_INLINE Vector across_lines(std::size_t line, std::size_t word) const {
    const Vector first = load<is_inside>(word * word_depth, depth, line, lines);
    if constexpr (is_paired) {
      const Vector second = load<is_inside>((word * word_depth) + 1, depth, line, lines);
      if constexpr (is_bf16)
        return hn::Or(hn::BitCast(floats, hn::ShiftRight<16>(hn::BitCast(words, first))), second);
      const auto bits = [](Vector values) HWY_ATTR {
        return hn::BitCast(hn::RebindToUnsigned<Halves>(),
                           hn::OrderedDemote2To(Halves(), values, values));
      };
      return hn::BitCast(floats, hn::InterleaveWholeLower(hn::RebindToUnsigned<Halves>(),
                                                          bits(first), bits(second)));
    }
    return rounded(first);
  }

  template <bool is_inside>
  [[nodiscard]] HWY_INLINE Vector load(std::size_t row, std::size_t rows, std::size_t column,
                                       std::size_t columns) const {
    if constexpr (is_inside) {
      // Weights come from main memory, in more rows at once than the hardware prefetches.
      hwy::Prefetch(data + (row * stride) + column + prefetch_distance);
      return load_widened(data + (row * stride) + column);
    }
    if (row >= rows || column >= columns) return splat(0);
    return load_widened(data + (row * stride) + column, columns - column);
  }

  static HWY_INLINE Vector rounded(Vector values) {
    if constexpr (arithmetic == Arithmetic::fp32 || is_bf16) return values;
    return hn::BitCast(floats, hn::And(with_bf16_rounding(values), hn::Set(words, 0xFFFF0000U)));
  }

  const Element* data;
  std::size_t stride;
  std::size_t lines;
  std::size_t depth;
  std::size_t prefetch_distance;
};

/// Packs `lanes` words of `lanes` lines. A left operand keeps the words of a line in one vector,
/// and a right operand keeps those at one depth. A source of the other kind is transposed.
template <bool is_inside, bool reads_lines, typename Reader, std::size_t width>
HWY_INLINE void pack_square(const Reader& reader, std::size_t line, std::size_t word,
                            Packed<width> to) {
  constexpr bool is_left = width == tile_rows;
  std::array<Vector, lanes> square;
  HWY_UNROLL(16)
  for (std::size_t index = 0; index < lanes; ++index) {
    square[index] = reads_lines ? reader.template along_depth<is_inside>(line + index, word)
                                : reader.template across_lines<is_inside>(line, word + index);
  }
  if constexpr (reads_lines != is_left) transpose(square);
  HWY_UNROLL(16)
  for (std::size_t index = 0; index < lanes; ++index) {
    if constexpr (is_left) {
      const std::size_t row = line + index;
      if (is_inside || row < round_up(reader.lines, tile_rows_min))
        hn::Store(square[index], floats, to.strip_of(row) + (word * width) + (row % width * lanes));
    } else {
      hn::Store(square[index], floats,
                to.strip_of(line) + ((word + index) * width) + (line % width));
    }
  }
}

/// Visits the squares in the order in which the source lies in memory.
template <bool reads_lines, typename Reader, std::size_t width>
HWY_NOINLINE void pack_squares(const Reader reader, const Packed<width> to) {
  const std::size_t word_count = ceil_div(reader.depth, Reader::word_depth);
  for (std::size_t outer = 0; outer < (reads_lines ? reader.lines : word_count); outer += lanes) {
    for (std::size_t inner = 0; inner < (reads_lines ? word_count : reader.lines); inner += lanes) {
      const std::size_t line = reads_lines ? outer : inner;
      const std::size_t word = reads_lines ? inner : outer;
      if (line + lanes <= reader.lines && (word + lanes) * Reader::word_depth <= reader.depth) {
        pack_square<true, reads_lines>(reader, line, word, to);
      } else {
        pack_square<false, reads_lines>(reader, line, word, to);
      }
    }
  }
}

/// Packs a left operand that is not transposed. Its strips are lower than a square.
template <typename Reader>
HWY_NOINLINE void pack_rows(const Reader reader, const PackedLeft to) {
  const std::size_t word_count = ceil_div(reader.depth, Reader::word_depth);
  const std::size_t words_inside = reader.depth / Reader::word_depth / lanes * lanes;
  for (std::size_t row = 0; row < round_up(reader.lines, tile_rows_min); ++row) {
    float* const target = to.strip_of(row) + (row % tile_rows * lanes);
    std::size_t word = 0;
    for (; row < reader.lines && word < words_inside; word += lanes)
      hn::Store(reader.template along_depth<true>(row, word), floats, target + (word * tile_rows));
    for (; word < word_count; word += lanes)
      hn::Store(reader.template along_depth<false>(row, word), floats, target + (word * tile_rows));
  }
}

/// The rows of `source` are the lines, and its columns are the depth.
template <typename Element, Arithmetic arithmetic, std::size_t width>
void pack_as(MatrixView source, std::size_t lines, std::size_t depth, Packed<width> to) {
  using Reader = WordReader<Element, arithmetic>;
  constexpr bool is_left = width == tile_rows;
  // The reader prefetches what it will read in the next row of squares, or in the next single row.
  const std::size_t rows_ahead = is_left ? 1 : lanes;
  const Reader reader{
      static_cast<const Element*>(source.data), source.stride, lines, depth,
      source.stride * (source.is_transposed ? lanes * Reader::word_depth : rows_ahead)};
  if (source.is_transposed) {
    pack_squares<false>(reader, to);
  } else if constexpr (is_left) {
    pack_rows(reader, to);
  } else {
    pack_squares<true>(reader, to);
  }
}

template <typename Element, std::size_t width>
void pack(MatrixView source, std::size_t lines, std::size_t depth, Arithmetic arithmetic,
          Packed<width> to) {
  using enum Arithmetic;
  if (arithmetic == fp32) pack_as<Element, fp32>(source, lines, depth, to);
  if (arithmetic == rounded_bf16) pack_as<Element, rounded_bf16>(source, lines, depth, to);
  if (arithmetic == paired_bf16) pack_as<Element, paired_bf16>(source, lines, depth, to);
}

}  // namespace

void pack_left(MatrixView left, std::size_t rows, std::size_t depth, Arithmetic arithmetic,
               PackedLeft to) {
  pack<float>(left, rows, depth, arithmetic, to);
}

void pack_right(MatrixView right, std::size_t depth, std::size_t columns, Arithmetic arithmetic,
                PackedRight to) {
  using enum ElementType;
  const MatrixView source = right.transposed();
  if (right.type == fp32) pack<float>(source, columns, depth, arithmetic, to);
  if (right.type == bf16) pack<hwy::bfloat16_t>(source, columns, depth, arithmetic, to);
  if (right.type == fp16) pack<hwy::float16_t>(source, columns, depth, arithmetic, to);
}

}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
