// What the two passes of attention.hpp share. This file is included inside each instruction set's
// namespace, after vectors-inl.hpp, functions-inl.hpp and tiles-inl.hpp.
//
// The scores are computed transposed, with a row for each key and a column for each query. Each
// lane of a vector then belongs to one query, so the softmax needs no sums across lanes.
//
// A strip is `tile_columns` consecutive queries of one head. A few strips that share their keys and
// values form a group, which meets one block of keys at a time, while that block is in the cache.

/// Both are whole numbers of strips.
inline constexpr std::size_t block_keys = 128;
inline constexpr std::size_t group_queries = 192;
inline constexpr std::size_t group_strips = group_queries / tile_columns;
/// The queries of a long row are divided among tasks until there are this many tasks.
inline constexpr std::size_t tasks_wanted = 32;
inline constexpr std::size_t task_positions_min = 512;
inline constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

/// Uninitialized, aligned memory for `count` items of the same size.
class Buffers {
 public:
  Buffers(std::size_t count, std::size_t size)
      : size_(round_up(size, lanes)), data_(hwy::AllocateAligned<float>(count * size_)) {
    if (data_ == nullptr) throw std::bad_alloc();
  }
  float* operator[](std::size_t index) const { return data_.get() + (index * size_); }

 private:
  std::size_t size_;
  hwy::AlignedFreeUniquePtr<float[]> data_;  // NOLINT(*-avoid-c-arrays): Highway's type for it.
};

/// One block of scores, as [key][query].
struct Scores {
  float* operator[](std::size_t key) { return &values[key * tile_columns]; }
  [[nodiscard]] MatrixView view() const { return {values.data(), tile_columns}; }

  alignas(64) std::array<float, block_keys * tile_columns> values;
};

/// A number for each of a strip's queries.
using PerQuery = std::array<float, tile_columns>;

struct Strip {
  /// Returns how many keys it needs of the block that begins at `block_start`, which may be none.
  [[nodiscard]] std::size_t keys_in(std::size_t block_start) const {
    const std::size_t end = position + tile_columns;
    if (block_start >= end || block_start + block_keys <= first_key()) return 0;
    return std::min(block_keys, end - block_start);
  }
  [[nodiscard]] std::size_t first_key() const { return static_cast<std::size_t>(first_keys[0]); }

  /// The offsets of its first query in the input, in the output and among the log-sum-exps.
  std::size_t input;
  std::size_t output;
  std::size_t statistics;
  std::size_t position;
  /// The number of its queries that are inside the row.
  std::size_t queries;
  std::array<std::int32_t, tile_columns> first_keys;
};

/// What the forward and the backward pass share. A sequence is one row's keys and values of one
/// head. A task is a sequence with a fixed part of its queries, so no sum depends on the threads.
struct Layout : Attention {
  explicit Layout(const Attention& attention)
      : Attention(attention),
        input_stride((heads + (2 * kv_heads)) * head_dim),
        output_stride(heads * head_dim),
        sequences(rows * kv_heads),
        blocks(ceil_div(length, block_keys)),
        parts(std::min(ceil_div(tasks_wanted, sequences), ceil_div(length, task_positions_min))),
        head_chunks(chunks_in(head_dim)) {}

  [[nodiscard]] std::size_t chunks_in(std::size_t depth) const {
    return ceil_div(depth, chunk_depth(arithmetic));
  }
  [[nodiscard]] std::size_t key_offset(std::size_t sequence) const {
    return (sequence / kv_heads * length * input_stride) +
           ((heads + (sequence % kv_heads)) * head_dim);
  }
  [[nodiscard]] std::size_t value_offset(std::size_t sequence) const {
    return key_offset(sequence) + (kv_heads * head_dim);
  }

  template <typename Work>
  void in_parallel(const ParallelFor& parallel_for, std::size_t count, const Work& work) const {
    parallel_by_cost(parallel_for, count, rows * length * output_stride * block_keys / count, work);
  }

  /// Calls `work` with each of a task's groups. The groups are dealt out to the parts back and
  /// forth, because later queries have more keys.
  template <typename Work>
  void for_each_group(std::size_t task, const Work& work) const {
    const std::size_t count = ceil_div(length, tile_columns) * (heads / kv_heads);
    std::array<Strip, group_strips> strips;
    for (std::size_t group = 0; group * group_strips < count; ++group) {
      const std::size_t turn = group % (2 * parts);
      if (std::min(turn, (2 * parts) - 1 - turn) != task % parts) continue;
      const std::size_t size = std::min(group_strips, count - (group * group_strips));
      for (std::size_t index = 0; index < size; ++index)
        strips[index] = strip_at(task / parts, (group * group_strips) + index);
      work(std::span<const Strip>(strips.data(), size));
    }
  }

  /// A sequence's strips are numbered by their position first, and then by their head.
  [[nodiscard]] Strip strip_at(std::size_t sequence, std::size_t number) const {
    const std::size_t sharing = heads / kv_heads;
    const std::size_t row = sequence / kv_heads;
    const std::size_t head = (sequence % kv_heads * sharing) + (number % sharing);
    const std::size_t position = number / sharing * tile_columns;
    const std::size_t token = (row * length) + position;
    Strip strip{
        (token * input_stride) + (head * head_dim),   (token * output_stride) + (head * head_dim),
        (((row * heads) + head) * length) + position, position,
        std::min(tile_columns, length - position),    {}};
    for (std::size_t query = 0; query < tile_columns; ++query)
      strip.first_keys[query] = first_keys[token + std::min(query, strip.queries - 1)];
    return strip;
  }

  /// Writes the dot products of `count` keys or values with a strip's vectors, times `factor`.
  void dot_products(PackedLeft block, std::size_t count, float* vectors, float factor,
                    Scores& products) const {
    multiply_packed(block, {vectors, head_chunks}, head_chunks, arithmetic,
                    {products[0], tile_columns, count, tile_columns, false, factor});
  }

  /// Writes the scaled and capped scores, with minus infinity where a query must not see a key.
  void score(const Strip& strip, float* queries, PackedLeft keys, std::size_t block_start,
             Scores& scores) const {
    const std::size_t count = strip.keys_in(block_start);
    dot_products(keys, count, queries, scale, scores);
    for (std::size_t at = 0; cap > 0 && at < count * tile_columns; at += lanes)
      hn::Store(soft_cap(hn::Load(floats, scores[0] + at), cap), floats, scores[0] + at);
    const hn::RebindToSigned<Floats> integers;
    for (std::size_t key = 0; key < count; ++key) {
      const auto at = static_cast<std::int32_t>(block_start + key);
      if (at >= strip.first_keys.back() && block_start + key <= strip.position) continue;
      for (std::size_t query = 0; query < tile_columns; query += lanes) {
        const auto positions = hn::Iota(integers, strip.position + query);
        const auto firsts = hn::LoadU(integers, &strip.first_keys[query]);
        const auto is_hidden =
            hn::Or(hn::Gt(hn::Set(integers, at), positions), hn::Lt(hn::Set(integers, at), firsts));
        hn::BlendedStore(splat(minus_infinity), hn::RebindMask(floats, is_hidden), floats,
                         scores[key] + query);
      }
    }
  }

  [[nodiscard]] HWY_INLINE Vector kept(const Strip& strip, std::size_t key,
                                       std::size_t query) const {
    return dropout_factors(
        dropout.probability, dropout.seed,
        ((strip.statistics - strip.position + key) * length) + strip.position + query);
  }

  /// Adds the sums of `count` keys or values, weighted by `weights`, to `sums`, which is laid out
  /// as [element][query].
  void add_weighted(PackedLeft transposed_block, Scores& weights, std::size_t count,
                    float* sums) const {
    PackedRight right{weights[0], chunks_in(count)};
    // In fp32, scores already have the layout of a packed operand.
    Scores packed;
    if (arithmetic != Arithmetic::fp32) {
      right.data = packed[0];
      pack_right(weights.view(), count, tile_columns, arithmetic, right);
    }
    multiply_packed(transposed_block, right, right.chunks, arithmetic,
                    {sums, tile_columns, head_dim, tile_columns, true});
  }

  /// Stores the `sums` of `add_weighted` as a row for each query, multiplied by that query's
  /// factor.
  void store_rows(const float* sums, const PerQuery& factors, std::size_t queries, float* to,
                  std::size_t stride) const {
    for (std::size_t query = 0; query < queries; query += lanes) {
      for_each_vector(head_dim, [&](auto range) HWY_ATTR {
        std::array<Vector, lanes> square;
        HWY_UNROLL(16)
        for (std::size_t index = 0; index < lanes; ++index) {
          square[index] = hn::Load(floats, sums + ((range.at + index) * tile_columns) + query) *
                          hn::LoadU(floats, &factors[query]);
        }
        transpose(square);
        for (std::size_t index = 0; index < std::min(lanes, queries - query); ++index)
          range.store(to + ((query + index) * stride), square[index]);
      });
    }
  }

  [[nodiscard]] std::size_t sums_size() const { return round_up(head_dim, lanes) * tile_columns; }

  std::size_t input_stride;
  std::size_t output_stride;
  std::size_t sequences;
  std::size_t blocks;
  std::size_t parts;
  std::size_t head_chunks;
};

/// Every block of the keys or of the values as a left operand, packed once for all tasks.
class PackedKeys {
 public:
  PackedKeys(const Layout& layout, bool is_transposed)
      : layout_(&layout),
        is_transposed_(is_transposed),
        chunks_(is_transposed ? layout.chunks_in(block_keys) : layout.head_chunks),
        buffers_(layout.sequences * layout.blocks,
                 PackedLeft::size(is_transposed ? layout.head_dim : block_keys, chunks_)) {}

  [[nodiscard]] PackedLeft at(std::size_t sequence, std::size_t block_start) const {
    return {buffers_[(sequence * layout_->blocks) + (block_start / block_keys)], chunks_};
  }

  /// Packs one block from the input at `offset`. Keys past the row's end become zeros.
  void pack(std::size_t sequence, std::size_t block_start, std::size_t offset) const {
    const std::size_t width = layout_->head_dim;
    const std::size_t count = std::min(block_keys, layout_->length - block_start);
    const MatrixView source =
        MatrixView{layout_->input + offset, layout_->input_stride}.from(block_start, 0);
    const PackedLeft to = at(sequence, block_start);
    if (count % tile_columns != 0)
      std::fill_n(to.data, PackedLeft::size(is_transposed_ ? width : block_keys, chunks_), 0.0F);
    is_transposed_ ? pack_left(source.transposed(), width, count, layout_->arithmetic, to)
                   : pack_left(source, count, width, layout_->arithmetic, to);
  }

 private:
  const Layout* layout_;
  bool is_transposed_;
  std::size_t chunks_;
  Buffers buffers_;
};

/// Packs a strip's rows of `source` as the columns of a right operand.
inline void pack_columns(const Layout& layout, const Strip& strip, MatrixView source, float* to) {
  if (strip.queries < tile_columns)
    std::fill_n(to, PackedRight::size(tile_columns, layout.head_chunks), 0.0F);
  pack_right(source.transposed(), layout.head_dim, strip.queries, layout.arithmetic,
             {to, layout.head_chunks});
}
