// The two steps of every matrix product: packing the operands (packing.cpp), and multiplying the
// packed operands one tile of the result at a time (tiles.cpp). matrix.cpp and attention build
// on them. Like vectors-inl.hpp, which must come first, this file is included inside each
// instruction set's namespace.
//
// Packed operands consist of 32-bit words. A word is one fp32 number or, for `paired_bf16`, two
// bf16 numbers that are neighbours along the depth. The depth is padded with zeros to whole chunks
// of `lanes` words. The left operand is cut into strips of `tile_rows` rows, each laid out as
// [chunk][row][word]. The right one is cut into strips of `tile_columns` columns, each laid out as
// [word][column].

// A tile's sums take 24 of the 32 registers that AVX-512 has, and 12 of the 16 of the others. Few
// rows and many columns need the fewest loads for each product. A tile at the result's edge has
// fewer vectors, and fewer rows in steps of `tile_rows_min`.
inline constexpr std::size_t tile_rows = 6;
inline constexpr std::size_t tile_rows_min = 2;
inline constexpr std::size_t tile_vectors = lanes == 16 ? 4 : 2;
inline constexpr std::size_t tile_columns = tile_vectors * lanes;

/// A packed operand whose strips have `width` rows or columns, and room for `chunks` chunks each.
template <std::size_t width>
struct Packed {
  /// Returns the number of words that an operand with this many rows or columns takes.
  static constexpr std::size_t size(std::size_t lines, std::size_t chunks) {
    return round_up(lines, width) * chunks * lanes;
  }

  [[nodiscard]] Packed from_chunk(std::size_t chunk) const {
    return {data + (chunk * width * lanes), chunks};
  }
  /// Returns the strip that holds this row or column.
  [[nodiscard]] float* strip_of(std::size_t line) const {
    return data + (line / width * width * chunks * lanes);
  }

  /// Must be aligned for vectors.
  float* data;
  std::size_t chunks;
};
using PackedLeft = Packed<tile_rows>;
using PackedRight = Packed<tile_columns>;

constexpr std::size_t chunk_depth(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::paired_bf16 ? 2 * lanes : lanes;
}

void pack_left(MatrixView left, std::size_t rows, std::size_t depth, Arithmetic arithmetic,
               PackedLeft to);
void pack_right(MatrixView right, std::size_t depth, std::size_t columns, Arithmetic arithmetic,
                PackedRight to);

/// Multiplies the first `chunks` chunks of both operands. Meanwhile it prefetches `upcoming`, if
/// that is given: the next `tile_rows` rows of fp32 numbers that `pack_left` will read.
void multiply_packed(PackedLeft left, PackedRight right, std::size_t chunks, Arithmetic arithmetic,
                     const Result& result, MatrixView upcoming = {});
