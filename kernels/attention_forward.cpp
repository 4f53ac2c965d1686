// The forward pass of attention.hpp, with an online softmax. attention-inl.hpp explains the terms.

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
#define HWY_TARGET_INCLUDE "kernels/attention_forward.cpp"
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
  PackedKeys keys_;
  PackedKeys transposed_values_;
};

void forward_pass(const Attention& attention, const ParallelFor& parallel_for) {
  ForwardPass(attention).run(parallel_for);
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {

HWY_EXPORT(forward_pass);

void attend(const Attention& attention, const ParallelFor& parallel_for) {
  if (attention.rows * attention.length > 0)
    HWY_DYNAMIC_DISPATCH(forward_pass)(attention, parallel_for);
}

}  // namespace waypost::kernels
#endif
