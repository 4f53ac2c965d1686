#include "kernels/attention.hpp"

#include <vector>

#include "kernels/layers.hpp"
#include "kernels/matrix.hpp"

namespace waypost::kernels {
namespace {

/// Positions are taken in bands, each of which needs only the keys up to its own end.
constexpr std::size_t band_positions = 96;

/// One head's work for one band. The offsets are those of its first elements.
struct Band {
  std::size_t first;
  std::size_t end;
  std::size_t queries;
  std::size_t keys;
  std::size_t values;
  std::size_t outputs;
  std::size_t chances;
  /// Whether it is the first to meet its keys, and all of them.
  bool is_opening;
};

class Heads {
 public:
  explicit Heads(const Attention& attention)
      : given_(attention),
        input_stride_((attention.heads + (2 * attention.key_heads)) * attention.head_width),
        output_stride_(attention.heads * attention.head_width) {}

  /// One thread takes all the heads that share keys, since it adds up those keys' gradient.
  template <typename Work>
  void for_each_band(const ParallelFor& parallel_for, const Work& work) const {
    const std::size_t length = given_.length;
    const std::size_t width = given_.head_width;
    const std::size_t group = given_.heads / given_.key_heads;
    const std::size_t bands = (length + band_positions - 1) / band_positions;
    share_out(
        parallel_for, given_.rows * given_.key_heads, length * length * width,
        [&](std::size_t first, std::size_t end) {
          for (std::size_t task = first * group * bands; task < end * group * bands; ++task) {
            const std::size_t row = task / bands / given_.heads;
            const std::size_t head = task / bands % given_.heads;
            const std::size_t start = (bands - 1 - (task % bands)) * band_positions;
            const std::size_t position = (row * length) + start;
            const std::size_t keys =
                (row * length * input_stride_) + ((given_.heads + (head / group)) * width);
            work(Band{start, std::min(start + band_positions, length),
                      (position * input_stride_) + (head * width), keys,
                      keys + (given_.key_heads * width),
                      (position * output_stride_) + (head * width),
                      ((task / bands * length) + start) * length, task % (group * bands) == 0});
          }
        });
  }

  void forward(const Band& band, float* output) const {
    const std::size_t length = given_.length;
    float* const spare = spare_rows();
    float* const chances = given_.chances == nullptr ? spare : given_.chances + band.chances;
    compare(band, input(band.queries), band.keys, chances, given_.scale);
    for (std::size_t position = band.first; position < band.end; ++position) {
      float* const row = chances + ((position - band.first) * length);
      softmax(row, position + 1);
      std::fill(row + position + 1, row + band.end, 0.0F);
    }
    mix(band, masked(band, chances, spare), band.values, output + band.outputs, output_stride_, 1);
  }

  void backward(const Band& band, const float* output_gradient, float* input_gradient) const {
    const std::size_t length = given_.length;
    const float* const chances = given_.chances + band.chances;
    const Factor gradient{output_gradient + band.outputs, output_stride_};
    float* const spare = spare_rows();
    spread(band, masked(band, chances, spare), gradient, input_gradient + band.values, 1);
    compare(band, gradient, band.values, spare, 1);
    const Factor scores = masked(band, spare, spare);
    for (std::size_t position = band.first; position < band.end; ++position) {
      const std::size_t row = (position - band.first) * length;
      softmax_backward(chances + row, spare + row, position + 1);
      std::fill(spare + row + position + 1, spare + row + band.end, 0.0F);
    }
    mix(band, scores, band.keys, input_gradient + band.queries, input_stride_, given_.scale);
    spread(band, scores, input(band.queries), input_gradient + band.keys, given_.scale);
  }

 private:
  [[nodiscard]] Factor input(std::size_t offset) const {
    return {given_.input + offset, input_stride_};
  }

  [[nodiscard]] float* spare_rows() const {
    thread_local std::vector<float> rows;
    rows.resize(std::max(rows.size(), band_positions * given_.length));
    return rows.data();
  }

  /// A band's square times the mask, in `spare`, or itself if there is no mask.
  [[nodiscard]] Factor masked(const Band& band, const float* square, float* spare) const {
    if (given_.mask == nullptr) return {square, given_.length};
    for (std::size_t row = 0; row < (band.end - band.first) * given_.length; row += given_.length) {
      std::transform(square + row, square + row + band.end, given_.mask + band.chances + row,
                     spare + row, std::multiplies());
    }
    return {spare, given_.length};
  }

  /// Each of the band's vectors times each key or value.
  void compare(const Band& band, Factor vectors, std::size_t others, float* square,
               float scale) const {
    multiply(
        {band.end - band.first, band.end, given_.head_width, vectors, input(others).transposed(),
         square, given_.length, scale, nullptr, false, given_.rounds},
        on_this_thread);
  }

  /// For each of the band's positions, its weighted sum of the keys or values.
  void mix(const Band& band, Factor square, std::size_t others, float* result, std::size_t stride,
           float scale) const {
    multiply({band.end - band.first, given_.head_width, band.end, square, input(others), result,
              stride, scale, nullptr, false, given_.rounds},
             on_this_thread);
  }

  /// Adds to each key's or value's gradient its weighted sum of the band's vectors.
  void spread(const Band& band, Factor square, Factor vectors, float* result, float scale) const {
    multiply({band.end, given_.head_width, band.end - band.first, square.transposed(), vectors,
              result, input_stride_, scale, nullptr, !band.is_opening, given_.rounds},
             on_this_thread);
  }

  Attention given_;
  std::size_t input_stride_;
  std::size_t output_stride_;
};

}  // namespace

void attend(const Attention& attention, float* output, const ParallelFor& parallel_for) {
  const Heads heads(attention);
  heads.for_each_band(parallel_for, [&](const Band& band) { heads.forward(band, output); });
}

void attend_backward(const Attention& attention, const float* output_gradient,
                     float* input_gradient, const ParallelFor& parallel_for) {
  const Heads heads(attention);
  heads.for_each_band(parallel_for, [&](const Band& band) {
    heads.backward(band, output_gradient, input_gradient);
  });
}

}  // namespace waypost::kernels
