// The backward pass of attention.hpp. attention-inl.hpp explains the terms.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

#include <hwy/aligned_allocator.h>

#include "kernels/attention.hpp"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_backward.cpp"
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
// And this needs all three.
#include "kernels/attention-inl.hpp"

namespace {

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
  PackedKeys keys_;
  PackedKeys values_;
  PackedKeys transposed_keys_;
  /// Each task's gradient of its sequence's keys, and then that of its values.
  Buffers kv_gradients_;
};

void backward_pass(const Attention& attention, const float* output_gradient, float* input_gradient,
                   const ParallelFor& parallel_for) {
  BackwardPass(attention, output_gradient, input_gradient).run(parallel_for);
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {

HWY_EXPORT(backward_pass);

void attend_backward(const Attention& attention, const float* output_gradient,
                     float* input_gradient, const ParallelFor& parallel_for) {
  if (attention.rows * attention.length > 0)
    HWY_DYNAMIC_DISPATCH(backward_pass)(attention, output_gradient, input_gradient, parallel_for);
}

}  // namespace waypost::kernels
#endif
