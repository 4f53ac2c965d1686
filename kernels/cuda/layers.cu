#include <cfloat>
#include <cstdint>
#include <initializer_list>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/layers.hpp"

namespace waypost::kernels::cuda {
namespace {

/// Calls `work(Pack<Element, lanes>())` with the rows' element type. The pack is a whole vector if
/// that divides all `sizes` and all buffers are aligned, and otherwise one element.
template <typename Work>
void with_pack(const Rows& rows, std::initializer_list<std::size_t> sizes,
               std::initializer_list<const void*> buffers, Work work) {
  std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(rows.data);
  for (const std::size_t size : sizes) bits |= size * (rows.is_bf16 ? 2 : 4);
  for (const void* const buffer : buffers) bits |= reinterpret_cast<std::uintptr_t>(buffer);
  if (bits % vector_bytes == 0) {
    rows.is_bf16 ? work(Pack<__nv_bfloat16, 8>()) : work(Pack<float, 4>());
  } else {
    rows.is_bf16 ? work(Pack<__nv_bfloat16, 1>()) : work(Pack<float, 1>());
  }
}

/// The row and the pack in it that a thread takes. Each row has blocks of its own, which spares the
/// threads a division of 64 bits.
struct Grid {
  Grid(std::size_t rows, std::size_t packs)
      : width(static_cast<unsigned>(packs)),
        row_blocks(static_cast<unsigned>(blocks_for(packs, block_threads))),
        blocks(rows * row_blocks) {}

  WAYPOST_PER_THREAD std::size_t row(unsigned block) const { return block / row_blocks; }
  /// This may be `width` or more, for a thread that has no work.
  WAYPOST_PER_THREAD unsigned column(unsigned block, unsigned thread) const {
    return (block % row_blocks * block_threads) + thread;
  }

  unsigned width;
  unsigned row_blocks;
  std::size_t blocks;
};

struct Activated {
  float value;
  float slope;
};

WAYPOST_PER_THREAD Activated activated(Activation activation, float x) {
  if (activation == Activation::relu) return {x < 0 ? 0 : x, x > 0 ? 1.0F : 0.0F};
  if (activation == Activation::gelu) {
    const float share = 0.5F * erfcf(-0.70710678F * x);
    return {x * share, share + (0.39894228F * x * expf(-0.5F * x * x))};
  }
  // SiLU is x × sigmoid(x), and GELU's form with tanh is x × sigmoid(a cubic of x).
  const float linear = activation == Activation::silu ? 1 : 1.59576912F;
  const float square = activation == Activation::silu ? 0 : 0.07135482F * x * x;
  const float share = 1 / (1 + expf(-x * (linear + square)));
  return {x * share, share + (x * share * (1 - share) * (linear + (3 * square)))};
}

template <typename Element, unsigned lanes>
struct Gating {
  using Packed = Pack<Element, lanes>;

  WAYPOST_PER_THREAD void run(unsigned block, unsigned thread) const {
    const unsigned column = grid.column(block, thread);
    if (column >= grid.width) return;
    const std::size_t output_at = (grid.row(block) * grid.width) + column;
    const std::size_t gate_at = output_at + (grid.row(block) * grid.width);
    Packed gates = input[gate_at];
    Packed others = input[gate_at + grid.width];
    if (output_gradient == nullptr) {
      WAYPOST_UNROLL
      for (unsigned lane = 0; lane < lanes; ++lane) {
        gates.at[lane] = Element(activated(activation, static_cast<float>(gates.at[lane])).value *
                                 static_cast<float>(others.at[lane]));
      }
      result[output_at] = gates;
      return;
    }
    const Packed gradients = output_gradient[output_at];
    WAYPOST_UNROLL
    for (unsigned lane = 0; lane < lanes; ++lane) {
      const Activated gate = activated(activation, static_cast<float>(gates.at[lane]));
      const auto gradient = static_cast<float>(gradients.at[lane]);
      gates.at[lane] = Element(gradient * static_cast<float>(others.at[lane]) * gate.slope);
      others.at[lane] = Element(gradient * gate.value);
    }
    result[gate_at] = gates;
    result[gate_at + grid.width] = others;
  }

  /// The grid of the output.
  Grid grid;
  Activation activation;
  const Packed* input;
  const Packed* output_gradient;
  Packed* result;
};

template <typename Element, unsigned lanes>
struct Rotation {
  using Packed = Pack<Element, lanes>;

  WAYPOST_PER_THREAD void run(unsigned block, unsigned thread) const {
    const unsigned column = grid.column(block, thread);
    if (column >= grid.width) return;
    const std::size_t at = (grid.row(block) * grid.width) + column;
    const auto head_packs = static_cast<unsigned>(args.head_dim / lanes);
    const auto pair_packs = static_cast<unsigned>(args.pairs / lanes);
    const unsigned in_head = column % head_packs;
    Packed own = input[at];
    if (column / head_packs < args.heads && in_head < 2 * pair_packs) {
      const bool is_first = in_head < pair_packs;
      const Packed partner = input[is_first ? at + pair_packs : at - pair_packs];
      const std::size_t angle =
          (grid.row(block) * args.pairs) + ((is_first ? in_head : in_head - pair_packs) * lanes);
      const float sign = is_first == args.is_inverse ? 1 : -1;
      WAYPOST_UNROLL
      for (unsigned lane = 0; lane < lanes; ++lane) {
        own.at[lane] =
            Element((static_cast<float>(own.at[lane]) * args.cosines[angle + lane]) +
                    (sign * static_cast<float>(partner.at[lane]) * args.sines[angle + lane]));
      }
    }
    output[at] = own;
  }

  Grid grid;
  Rotating args;
  const Packed* input;
  Packed* output;
};

/// The largest of some logits, and the sum of their exponentials after it is subtracted.
struct Exponentials {
  float largest;
  float sum;
};

/// Each block takes one row. It reads it once for the softmax's denominator, and once more to put
/// the gradient in its place.
template <typename Element, unsigned lanes>
struct Scoring {
  using Packed = Pack<Element, lanes>;
  using Part = Exponentials;

  WAYPOST_PER_THREAD float capped(Element logit) const {
    const auto value = static_cast<float>(logit);
    return args.cap == 0 ? value : args.cap * tanhf(value / args.cap);
  }

  WAYPOST_PER_THREAD Part part_of(unsigned row, unsigned thread) const {
    Part part{-FLT_MAX, 0};
    for (std::size_t column = thread; column < width; column += block_threads) {
      const Packed pack = logits[(row * width) + column];
      float values[lanes];
      float largest = part.largest;
      WAYPOST_UNROLL
      for (unsigned lane = 0; lane < lanes; ++lane) {
        values[lane] = capped(pack.at[lane]);
        largest = fmaxf(largest, values[lane]);
      }
      part = {largest, part.sum * expf(part.largest - largest)};
      WAYPOST_UNROLL
      for (unsigned lane = 0; lane < lanes; ++lane) part.sum += expf(values[lane] - largest);
    }
    return part;
  }

  static WAYPOST_PER_THREAD Part join(Part one, Part other) {
    const float largest = fmaxf(one.largest, other.largest);
    return {largest,
            (one.sum * expf(one.largest - largest)) + (other.sum * expf(other.largest - largest))};
  }

  WAYPOST_PER_THREAD void finish(unsigned row, unsigned thread, Part whole) const {
    const auto label = static_cast<std::size_t>(args.labels[row]);
    Packed* const packs = logits + (row * width);
    // The label's logit is read by the one thread that will overwrite it.
    if (label / lanes % block_threads == thread)
      losses[row] =
          logf(whole.sum) + (whole.largest - capped(packs[label / lanes].at[label % lanes]));
    if (!args.needs_gradient) return;
    const float share = 1 / whole.sum;
    for (std::size_t column = thread; column < width; column += block_threads) {
      Packed pack = packs[column];
      WAYPOST_UNROLL
      for (unsigned lane = 0; lane < lanes; ++lane) {
        const float value = capped(pack.at[lane]);
        float gradient = expf(value - whole.largest) * share;
        if ((column * lanes) + lane == label) gradient -= 1;
        if (args.cap != 0) gradient *= 1 - (value * value / (args.cap * args.cap));
        pack.at[lane] = Element(gradient);
      }
      packs[column] = pack;
    }
  }

  /// The packs in a row.
  std::size_t width;
  CrossEntropy args;
  Packed* logits;
  float* losses;
};

}  // namespace

void activate_gated(const Rows& input, Activation activation, const void* output_gradient,
                    void* result, Stream stream) {
  const std::size_t width = input.shape.width / 2;
  with_pack(input, {width}, {output_gradient, result},
            [&]<typename Element, unsigned lanes>(Pack<Element, lanes> /*type*/) {
              using Packed = Pack<Element, lanes>;
              const Grid grid(input.shape.rows, width / lanes);
              launch(Gating<Element, lanes>{grid, activation, static_cast<Packed*>(input.data),
                                            static_cast<const Packed*>(output_gradient),
                                            static_cast<Packed*>(result)},
                     grid.blocks, stream);
            });
}

void rotate(const Rows& input, const Rotating& args, void* output, Stream stream) {
  with_pack(input, {args.head_dim, args.pairs}, {output},
            [&]<typename Element, unsigned lanes>(Pack<Element, lanes> /*type*/) {
              using Packed = Pack<Element, lanes>;
              const Grid grid(input.shape.rows, input.shape.width / lanes);
              launch(Rotation<Element, lanes>{grid, args, static_cast<Packed*>(input.data),
                                              static_cast<Packed*>(output)},
                     grid.blocks, stream);
            });
}

void cross_entropy(const Rows& logits, const CrossEntropy& args, float* losses, Stream stream) {
  with_pack(logits, {logits.shape.width}, {},
            [&]<typename Element, unsigned lanes>(Pack<Element, lanes> /*type*/) {
              auto* const packs = static_cast<Pack<Element, lanes>*>(logits.data);
              launch_reduction(
                  Scoring<Element, lanes>{logits.shape.width / lanes, args, packs, losses},
                  logits.shape.rows, stream);
            });
}

}  // namespace waypost::kernels::cuda
