#include "kernels/attention.hpp"

#include <vector>

#include "kernels/layers.hpp"
#include "kernels/matrix.hpp"

namespace waypost::kernels {
namespace {

/// Queries are taken in blocks. Each block needs only the keys up to its own end, which skips most
/// of the masked half of the scores.
constexpr std::size_t block_positions = 96;

/// One head's work for the positions from `first` to `end`. The other numbers are the offsets of
/// its first elements in their buffers.
struct QueryBlock {
  std::size_t first;
  std::size_t end;
  std::size_t queries;
  std::size_t keys;
  std::size_t values;
  std::size_t outputs;
  std::size_t probabilities;
  /// Whether this block is the first to use its keys and values. It then covers all of them, and
  /// overwrites their gradient where later blocks add to it.
  bool is_first_for_keys;
};

class Heads {
 public:
  explicit Heads(const Attention& attention)
      : args_(attention),
        input_stride_((attention.heads + (2 * attention.kv_heads)) * attention.head_dim),
        output_stride_(attention.heads * attention.head_dim) {}

  /// One thread takes all the heads that share keys, since it adds up those keys' gradient. A
  /// head's blocks are visited from the last to the first, because only the last covers every key.
  template <typename Work>
  void for_each_block(const ParallelFor& parallel_for, const Work& work) const {
    const std::size_t length = args_.length;
    const std::size_t width = args_.head_dim;
    const std::size_t group = args_.heads / args_.kv_heads;
    const std::size_t blocks = (length + block_positions - 1) / block_positions;
    parallel_by_cost(
        parallel_for, args_.rows * args_.kv_heads, length * length * width,
        [&](std::size_t first, std::size_t end) {
          for (std::size_t task = first * group * blocks; task < end * group * blocks; ++task) {
            const std::size_t row = task / blocks / args_.heads;
            const std::size_t head = task / blocks % args_.heads;
            const std::size_t start = (blocks - 1 - (task % blocks)) * block_positions;
            const std::size_t position = (row * length) + start;
            const std::size_t keys =
                (row * length * input_stride_) + ((args_.heads + (head / group)) * width);
            work(QueryBlock{
                start, std::min(start + block_positions, length),
                (position * input_stride_) + (head * width), keys, keys + (args_.kv_heads * width),
                (position * output_stride_) + (head * width),
                ((task / blocks * length) + start) * length, task % (group * blocks) == 0});
          }
        });
  }

  void forward(const QueryBlock& block, float* output) const {
    const std::size_t length = args_.length;
    float* const scratch = scratch_rows();
    float* const probabilities =
        args_.probabilities == nullptr ? scratch : args_.probabilities + block.probabilities;
    dot_products(block, input(block.queries), block.keys, probabilities, args_.scale);
    for (std::size_t position = block.first; position < block.end; ++position) {
      float* const row = probabilities + ((position - block.first) * length);
      softmax(row, position + 1);
      std::fill(row + position + 1, row + block.end, 0.0F);
    }
    weighted_sums(block, masked(block, probabilities, scratch), block.values,
                  output + block.outputs, output_stride_, 1);
  }

  void backward(const QueryBlock& block, const float* output_gradient,
                float* input_gradient) const {
    const std::size_t length = args_.length;
    const float* const probabilities = args_.probabilities + block.probabilities;
    const MatrixView gradient{output_gradient + block.outputs, output_stride_};
    float* const scratch = scratch_rows();
    add_to_kv_gradient(block, masked(block, probabilities, scratch), gradient,
                       input_gradient + block.values, 1);
    dot_products(block, gradient, block.values, scratch, 1);
    const MatrixView scores = masked(block, scratch, scratch);
    for (std::size_t position = block.first; position < block.end; ++position) {
      const std::size_t row = (position - block.first) * length;
      softmax_backward(probabilities + row, scratch + row, position + 1);
      std::fill(scratch + row + position + 1, scratch + row + block.end, 0.0F);
    }
    weighted_sums(block, scores, block.keys, input_gradient + block.queries, input_stride_,
                  args_.scale);
    add_to_kv_gradient(block, scores, input(block.queries), input_gradient + block.keys,
                       args_.scale);
  }

 private:
  [[nodiscard]] MatrixView input(std::size_t offset) const {
    return {args_.input + offset, input_stride_};
  }

  [[nodiscard]] float* scratch_rows() const {
    thread_local std::vector<float> rows;
    rows.resize(std::max(rows.size(), block_positions * args_.length));
    return rows.data();
  }

  /// Returns a block's `weights` times the dropout mask, in `scratch`, or unchanged without a mask.
  [[nodiscard]] MatrixView masked(const QueryBlock& block, const float* weights,
                                  float* scratch) const {
    if (args_.mask == nullptr) return {weights, args_.length};
    for (std::size_t row = 0; row < (block.end - block.first) * args_.length; row += args_.length) {
      std::transform(weights + row, weights + row + block.end,
                     args_.mask + block.probabilities + row, scratch + row, std::multiplies());
    }
    return {scratch, args_.length};
  }

  /// Writes the dot product of each of the block's vectors with each key or value to `weights`.
  void dot_products(const QueryBlock& block, MatrixView vectors, std::size_t kv_offset,
                    float* weights, float scale) const {
    gemm(
        {block.end - block.first, block.end, args_.head_dim, vectors, input(kv_offset).transposed(),
         weights, args_.length, scale, nullptr, false, args_.rounds_to_bf16},
        on_this_thread);
  }

  /// Writes, for each of the block's positions, its weighted sum of the keys or values.
  void weighted_sums(const QueryBlock& block, MatrixView weights, std::size_t kv_offset,
                     float* result, std::size_t stride, float scale) const {
    gemm({block.end - block.first, args_.head_dim, block.end, weights, input(kv_offset), result,
          stride, scale, nullptr, false, args_.rounds_to_bf16},
         on_this_thread);
  }

  /// Adds to each key's or value's gradient its weighted sum of the block's vectors.
  void add_to_kv_gradient(const QueryBlock& block, MatrixView weights, MatrixView vectors,
                          float* result, float scale) const {
    gemm({block.end, args_.head_dim, block.end - block.first, weights.transposed(), vectors, result,
          input_stride_, scale, nullptr, !block.is_first_for_keys, args_.rounds_to_bf16},
         on_this_thread);
  }

  Attention args_;
  std::size_t input_stride_;
  std::size_t output_stride_;
};

}  // namespace

void attend(const Attention& attention, float* output, const ParallelFor& parallel_for) {
  const Heads heads(attention);
  heads.for_each_block(parallel_for,
                       [&](const QueryBlock& block) { heads.forward(block, output); });
}

void attend_backward(const Attention& attention, const float* output_gradient,
                     float* input_gradient, const ParallelFor& parallel_for) {
  const Heads heads(attention);
  heads.for_each_block(parallel_for, [&](const QueryBlock& block) {
    heads.backward(block, output_gradient, input_gradient);
  });
}

}  // namespace waypost::kernels
