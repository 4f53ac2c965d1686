// The scores are computed transposed, with a row for each key and a column for each query. Each
// lane of a vector then belongs to one query, so the softmax needs no sums across lanes.
//
// A strip is `tile_columns` consecutive queries of one head. A few strips that share their keys and
// values form a group, which meets one block of keys at a time, while that block is in the cache.

#include "kernels/attention.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

#include <hwy/aligned_allocator.h>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must precede Highway's other headers.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {

#include "kernels/vectors-inl.hpp"
// What follows needs the file above.
#include "kernels/functions-inl.hpp"
#include "kernels/tiles-inl.hpp"

namespace {

/// Both are whole numbers of strips.
constexpr std::size_t block_keys = 128;
constexpr std::size_t group_queries = 192;
constexpr std::size_t group_strips = group_queries / tile_columns;
/// The queries of a long row are divided among tasks until there are this many tasks.
constexpr std::size_t tasks_wanted = 32;
constexpr std::size_t task_positions_min = 512;
constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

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
class PackedBlocks {
 public:
  PackedBlocks(const Layout& layout, bool is_transposed)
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
void pack_columns(const Layout& layout, const Strip& strip, MatrixView source, float* to) {
  if (strip.queries < tile_columns)
    std::fill_n(to, PackedRight::size(tile_columns, layout.head_chunks), 0.0F);
  pack_right(source.transposed(), layout.head_dim, strip.queries, layout.arithmetic,
             {to, layout.head_chunks});
}

/// The running state of a strip's softmax, over the keys so far.
struct OnlineSoftmax {
  PerQuery largest;
  PerQuery sums;
};

/// Turns a block of scores into weights relative to the largest score so far, and rescales the
/// earlier `outputs` to match.
void weigh_scores(const Layout& layout, const Strip& strip, std::size_t block_start, Scores& scores,
                  OnlineSoftmax& softmax, float* outputs) {
  const std::size_t count = strip.keys_in(block_start);
  const bool drops = layout.dropout.probability > 0;
  for (std::size_t query = 0; query < tile_columns; query += lanes) {
    const Vector before = hn::LoadU(floats, &softmax.largest[query]);
    std::array tops{before, before, before, before};
    for (std::size_t key = 0; key < count; key += tops.size()) {
      for (std::size_t index = 0; index < tops.size(); ++index)
        tops[index] = hn::Max(tops[index], hn::Load(floats, scores[key + index] + query));
    }
    const Vector top = hn::Max(hn::Max(tops[0], tops[1]), hn::Max(tops[2], tops[3]));
    const Vector shrinkage = exponential(before - top);
    Vector sum = hn::LoadU(floats, &softmax.sums[query]) * shrinkage;
    HWY_UNROLL(2)
    for (std::size_t key = 0; key < count; ++key) {
      const Vector weights = exponential(hn::Load(floats, scores[key] + query) - top);
      sum = sum + weights;
      hn::Store(drops ? weights * layout.kept(strip, block_start + key, query) : weights, floats,
                scores[key] + query);
    }
    hn::StoreU(top, floats, &softmax.largest[query]);
    hn::StoreU(sum, floats, &softmax.sums[query]);
    for (std::size_t at = query; at < layout.head_dim * tile_columns; at += tile_columns)
      hn::Store(hn::Load(floats, outputs + at) * shrinkage, floats, outputs + at);
  }
}

class ForwardPass {
 public:
  explicit ForwardPass(const Attention& attention)
      : layout_(attention), keys_(layout_, false), transposed_values_(layout_, true) {}

  void run(const ParallelFor& parallel_for) const {
    layout_.in_parallel(parallel_for, layout_.sequences * layout_.blocks,
                        [&](std::size_t first, std::size_t end) HWY_ATTR {
                          for (std::size_t block = first; block < end; ++block) pack(block);
                        });
    layout_.in_parallel(parallel_for, layout_.sequences * layout_.parts,
                        [&](std::size_t first, std::size_t end)
                            HWY_ATTR { run_tasks(first, end); });
  }

 private:
  void pack(std::size_t block) const {
    const std::size_t sequence = block / layout_.blocks;
    const std::size_t start = block % layout_.blocks * block_keys;
    keys_.pack(sequence, start, layout_.key_offset(sequence));
    transposed_values_.pack(sequence, start, layout_.value_offset(sequence));
  }

  void run_tasks(std::size_t first, std::size_t end) const {
    const Buffers queries(group_strips, PackedRight::size(tile_columns, layout_.head_chunks));
    const Buffers outputs(group_strips, layout_.sums_size());
    for (std::size_t task = first; task < end; ++task) {
      layout_.for_each_group(task, [&](std::span<const Strip> group) HWY_ATTR {
        attend_group(task / layout_.parts, group, queries, outputs);
      });
    }
  }

  void attend_group(std::size_t sequence, std::span<const Strip> group, const Buffers& queries,
                    const Buffers& outputs) const {
    std::array<OnlineSoftmax, group_strips> softmaxes{};
    for (std::size_t index = 0; index < group.size(); ++index) {
      pack_columns(layout_, group[index],
                   {layout_.input + group[index].input, layout_.input_stride}, queries[index]);
      // This is finite, so that a query which sees none of a block's keys gets no NaN.
      softmaxes[index].largest.fill(std::numeric_limits<float>::lowest());
      std::fill_n(outputs[index], layout_.sums_size(), 0.0F);
    }
    Scores scores;
    for (std::size_t start = group.front().first_key() / block_keys * block_keys;
         start <= group.back().position; start += block_keys) {
      for (std::size_t index = 0; index < group.size(); ++index) {
        const std::size_t count = group[index].keys_in(start);
        if (count == 0) continue;
        layout_.score(group[index], queries[index], keys_.at(sequence, start), start, scores);
        weigh_scores(layout_, group[index], start, scores, softmaxes[index], outputs[index]);
        layout_.add_weighted(transposed_values_.at(sequence, start), scores, count, outputs[index]);
      }
    }
    for (std::size_t index = 0; index < group.size(); ++index)
      finish(group[index], softmaxes[index], outputs[index]);
  }

  void finish(const Strip& strip, const OnlineSoftmax& softmax, const float* outputs) const {
    PerQuery factors{};
    for_each_vector(strip.queries, [&](auto range) HWY_ATTR {
      const Vector sums = range.load(softmax.sums.data(), 1);
      range.store(factors.data(), splat(1) / sums);
      range.store(layout_.log_sum_exps + strip.statistics,
                  range.load(softmax.largest.data()) + hn::Log(floats, sums));
    });
    layout_.store_rows(outputs, factors, strip.queries, layout_.output + strip.output,
                       layout_.output_stride);
  }

  Layout layout_;
  PackedBlocks keys_;
  PackedBlocks transposed_values_;
};

/// One thread's buffers for the backward pass of a group.
struct GroupBuffers {
  explicit GroupBuffers(const Layout& layout)
      : chunks(layout.chunks_in(group_queries)),
        queries(group_strips, PackedRight::size(tile_columns, layout.head_chunks)),
        output_gradients(group_strips, PackedRight::size(tile_columns, layout.head_chunks)),
        query_gradients(group_strips, layout.sums_size()),
        weights(2, PackedLeft::size(block_keys, chunks)),
        vectors(2, PackedRight::size(layout.head_dim, chunks)) {}

  /// The chunks of the products whose depth is the group's queries.
  std::size_t chunks;
  /// These three have an item for each strip.
  Buffers queries;
  Buffers output_gradients;
  Buffers query_gradients;
  /// The operands of the keys' gradient are at 0: the scores' gradient, and the queries. Those of
  /// the values' gradient are at 1: the probabilities, and the output's gradient.
  Buffers weights;
  Buffers vectors;
  std::array<PerQuery, group_strips> log_sum_exps{};
  /// Each query's dot product of its output and that output's gradient.
  std::array<PerQuery, group_strips> means{};
};

class BackwardPass {
 public:
  BackwardPass(const Attention& attention, const float* output_gradient, float* input_gradient)
      : layout_(attention),
        output_gradient_(output_gradient),
        input_gradient_(input_gradient),
        keys_(layout_, false),
        values_(layout_, false),
        transposed_keys_(layout_, true),
        kv_gradients_(2 * layout_.sequences * layout_.parts, layout_.length * layout_.head_dim) {}

  void run(const ParallelFor& parallel_for) const {
    const std::size_t blocks = layout_.sequences * layout_.blocks;
    layout_.in_parallel(parallel_for, blocks, [&](std::size_t first, std::size_t end) HWY_ATTR {
      for (std::size_t block = first; block < end; ++block) pack(block);
    });
    layout_.in_parallel(parallel_for, layout_.sequences * layout_.parts,
                        [&](std::size_t first, std::size_t end) HWY_ATTR {
                          GroupBuffers buffers(layout_);
                          for (std::size_t task = first; task < end; ++task)
                            run_task(task, buffers);
                        });
    layout_.in_parallel(parallel_for, blocks, [&](std::size_t first, std::size_t end) HWY_ATTR {
      for (std::size_t block = first; block < end; ++block) sum_parts(block);
    });
  }

 private:
  void pack(std::size_t block) const {
    const std::size_t sequence = block / layout_.blocks;
    const std::size_t start = block % layout_.blocks * block_keys;
    keys_.pack(sequence, start, layout_.key_offset(sequence));
    transposed_keys_.pack(sequence, start, layout_.key_offset(sequence));
    values_.pack(sequence, start, layout_.value_offset(sequence));
  }

  void run_task(std::size_t task, GroupBuffers& buffers) const {
    for (const std::size_t kind : {0U, 1U})
      std::fill_n(kv_gradients_[(2 * task) + kind], layout_.length * layout_.head_dim, 0.0F);
    PerQuery ones;
    ones.fill(1);
    layout_.for_each_group(task, [&](std::span<const Strip> group) HWY_ATTR {
      for (std::size_t index = 0; index < group.size(); ++index)
        prepare(group[index], index, buffers);
      for (std::size_t start = group.front().first_key() / block_keys * block_keys;
           start <= group.back().position; start += block_keys)
        meet_block(task, group, start, buffers);
      for (std::size_t index = 0; index < group.size(); ++index) {
        layout_.store_rows(buffers.query_gradients[index], ones, group[index].queries,
                           input_gradient_ + group[index].input, layout_.input_stride);
      }
    });
  }

  void prepare(const Strip& strip, std::size_t index, GroupBuffers& buffers) const {
    const std::array<MatrixView, 2> sources{
        {{layout_.input + strip.input, layout_.input_stride},
         {output_gradient_ + strip.output, layout_.output_stride}}};
    pack_columns(layout_, strip, sources[0], buffers.queries[index]);
    pack_columns(layout_, strip, sources[1], buffers.output_gradients[index]);
    for (const std::size_t kind : {0U, 1U}) {
      const PackedRight to = PackedRight{buffers.vectors[kind], buffers.chunks}.from_chunk(
          layout_.chunks_in(index * tile_columns));
      for (std::size_t column = 0; strip.queries < tile_columns && column < layout_.head_dim;
           column += tile_columns) {
        std::fill_n(to.strip_of(column),
                    PackedRight::size(tile_columns, layout_.chunks_in(tile_columns)), 0.0F);
      }
      pack_right(sources[kind], strip.queries, layout_.head_dim, layout_.arithmetic, to);
    }
    std::fill_n(buffers.query_gradients[index], layout_.sums_size(), 0.0F);
    // A query past the row's end gets probabilities of 0.
    buffers.log_sum_exps[index].fill(std::numeric_limits<float>::max());
    std::copy_n(layout_.log_sum_exps + strip.statistics, strip.queries,
                buffers.log_sum_exps[index].data());
    for (std::size_t query = 0; query < strip.queries; ++query) {
      const std::size_t offset = strip.output + (query * layout_.output_stride);
      Vector sum = splat(0);
      for_each_vector(layout_.head_dim, [&](auto range) HWY_ATTR {
        sum = hn::MulAdd(range.load(layout_.output + offset), range.load(output_gradient_ + offset),
                         sum);
      });
      buffers.means[index][query] = hn::ReduceSum(floats, sum);
    }
  }

  /// Adds what one block of keys contributes to the gradients of a group's queries, and what the
  /// group contributes to those of the block's keys and values.
  void meet_block(std::size_t task, std::span<const Strip> group, std::size_t start,
                  GroupBuffers& buffers) const {
    const std::size_t sequence = task / layout_.parts;
    // The strips that need this block are consecutive, and the last of them needs the most of it.
    std::size_t first = 0;
    std::size_t end = group.size();
    while (first < end && group[first].keys_in(start) == 0) ++first;
    while (first < end && group[end - 1].keys_in(start) == 0) --end;
    if (first == end) return;
    const std::size_t keys = std::min(group[end - 1].keys_in(start), layout_.length - start);
    std::array<Scores, 2> weights;
    auto& [gradients, probabilities] = weights;
    for (std::size_t index = first; index < end; ++index) {
      const std::size_t count = group[index].keys_in(start);
      layout_.score(group[index], buffers.queries[index], keys_.at(sequence, start), start,
                    probabilities);
      layout_.dot_products(values_.at(sequence, start), count, buffers.output_gradients[index], 1,
                           gradients);
      differentiate_softmax(group[index], start, buffers.log_sum_exps[index], buffers.means[index],
                            weights);
      layout_.add_weighted(transposed_keys_.at(sequence, start), gradients, count,
                           buffers.query_gradients[index]);
      for (const std::size_t kind : {0U, 1U}) {
        if (count < keys) std::fill_n(weights[kind][count], (keys - count) * tile_columns, 0.0F);
        pack_left(weights[kind].view(), keys, tile_columns, layout_.arithmetic,
                  PackedLeft{buffers.weights[kind], buffers.chunks}.from_chunk(
                      layout_.chunks_in((index - first) * tile_columns)));
      }
    }
    const std::size_t width = layout_.head_dim;
    for (const std::size_t kind : {0U, 1U}) {
      multiply_packed(
          {buffers.weights[kind], buffers.chunks},
          PackedRight{buffers.vectors[kind], buffers.chunks}.from_chunk(
              layout_.chunks_in(first * tile_columns)),
          layout_.chunks_in((end - first) * tile_columns), layout_.arithmetic,
          {kv_gradients_[(2 * task) + kind] + (start * width), width, keys, width, true});
    }
  }

  /// Takes the probabilities' gradient and the scores. Leaves the gradient of the unscaled scores,
  /// and the probabilities after dropout.
  void differentiate_softmax(const Strip& strip, std::size_t start, const PerQuery& log_sum_exps,
                             const PerQuery& means, std::array<Scores, 2>& weights) const {
    const std::size_t count = strip.keys_in(start);
    const bool drops = layout_.dropout.probability > 0;
    const float cap = layout_.cap;
    const Vector scale = splat(layout_.scale);
    for (std::size_t query = 0; query < tile_columns; query += lanes) {
      const Vector log_sum_exp = hn::LoadU(floats, &log_sum_exps[query]);
      const Vector mean = hn::LoadU(floats, &means[query]);
      HWY_UNROLL(2)
      for (std::size_t key = 0; key < count; ++key) {
        const Vector score = hn::Load(floats, weights[1][key] + query);
        Vector probability = exponential(score - log_sum_exp);
        Vector gradient = hn::Load(floats, weights[0][key] + query);
        Vector factor = probability * scale;
        if (cap > 0) factor = factor * soft_cap_slope(hn::Max(score, splat(-cap)), cap);
        if (drops) {
          const Vector kept = layout_.kept(strip, start + key, query);
          gradient = gradient * kept;
          probability = probability * kept;
        }
        hn::Store((gradient - mean) * factor, floats, weights[0][key] + query);
        hn::Store(probability, floats, weights[1][key] + query);
      }
    }
  }

  /// Adds up what the tasks of a sequence found for one block of its keys and values.
  void sum_parts(std::size_t block) const {
    const std::size_t sequence = block / layout_.blocks;
    const std::size_t start = block % layout_.blocks * block_keys;
    const std::array offsets{layout_.key_offset(sequence), layout_.value_offset(sequence)};
    for (const std::size_t kind : {0U, 1U}) {
      for (std::size_t key = start; key < std::min(start + block_keys, layout_.length); ++key) {
        for_each_vector(layout_.head_dim, [&](auto range) HWY_ATTR {
          Vector sum = splat(0);
          for (std::size_t task = sequence * layout_.parts; task < (sequence + 1) * layout_.parts;
               ++task)
            sum = sum + range.load(kv_gradients_[(2 * task) + kind] + (key * layout_.head_dim));
          range.store(input_gradient_ + offsets[kind] + (key * layout_.input_stride), sum);
        });
      }
    }
  }

  Layout layout_;
  const float* output_gradient_;
  float* input_gradient_;
  PackedBlocks keys_;
  PackedBlocks values_;
  PackedBlocks transposed_keys_;
  /// Each task's gradient of its sequence's keys, and then that of its values.
  Buffers kv_gradients_;
};

void forward_pass(const Attention& attention, const ParallelFor& parallel_for) {
  ForwardPass(attention).run(parallel_for);
}

void backward_pass(const Attention& attention, const float* output_gradient, float* input_gradient,
                   const ParallelFor& parallel_for) {
  BackwardPass(attention, output_gradient, input_gradient).run(parallel_for);
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {

HWY_EXPORT(forward_pass);
HWY_EXPORT(backward_pass);

void attend(const Attention& attention, const ParallelFor& parallel_for) {
  if (attention.rows * attention.length > 0)
    HWY_DYNAMIC_DISPATCH(forward_pass)(attention, parallel_for);
}

void attend_backward(const Attention& attention, const float* output_gradient,
                     float* input_gradient, const ParallelFor& parallel_for) {
  if (attention.rows * attention.length > 0)
    HWY_DYNAMIC_DISPATCH(backward_pass)(attention, output_gradient, input_gradient, parallel_for);
}

}  // namespace waypost::kernels
#endif
