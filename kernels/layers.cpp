#include "kernels/layers.hpp"

#include <cmath>
#include <limits>
#include <numbers>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/layers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/vectors-inl.hpp"

/// For arguments up to 0, to about 2e-7. Below -60 it is 0, which keeps denormals, and their slow
/// arithmetic, out of the products that follow.
HWY_INLINE Vector exponential(Vector x) {
  // Adding this leaves the nearest whole number in the lowest bits.
  const Vector shifter = all(0x1.8p23F);
  const Vector shifted = hn::MulAdd(x, all(std::numbers::log2e_v<float>), shifter);
  const Vector twos = shifted - shifter;
  // ln 2 in two parts, of which the first is exact when it is multiplied.
  const Vector rest =
      hn::NegMulAdd(twos, all(1.428606765e-6F), hn::NegMulAdd(twos, all(45'426.0F / 65'536), x));
  Vector series = all(1.0F / 720);
  HWY_UNROLL(6)
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, rest, all(term));
  const auto power =
      hn::Add(hn::ShiftLeft<23>(hn::BitCast(words, shifted)), hn::BitCast(words, all(1)));
  return hn::IfThenZeroElse(hn::Lt(x, all(-60)), series * hn::BitCast(floats, power));
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exponential(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, all(0)), small, all(1)) / (all(1) + small);
}

/// Each curve is x times a gate.
struct Gate {
  Vector value;
  Vector slope;
};

template <Curve curve>
HWY_INLINE Gate gate_at(Vector x) {
  if constexpr (curve == Curve::gelu) {
    // The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun, to 7.5e-8.
    const Vector density = exponential(all(-0.5F) * x * x) * all(0.3989422804F);
    const Vector t = all(1) / hn::MulAdd(hn::Abs(x), all(0.2316419F), all(1));
    Vector series = all(1.330274429F);
    HWY_UNROLL(4)
    for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
      series = hn::MulAdd(series, t, all(term));
    const Vector tail = density * series * t;
    return {hn::IfThenElse(hn::Lt(x, all(0)), tail, all(1) - tail), density};
  } else if constexpr (curve == Curve::gelu_tanh) {
    // (1 + tanh u) / 2 is the sigmoid of 2u.
    constexpr float linear = 1.5957691216F;
    constexpr float cubic = linear * 0.044715F;
    const Vector value = sigmoid(x * hn::MulAdd(x * x, all(cubic), all(linear)));
    return {value, value * (all(1) - value) * hn::MulAdd(x * x, all(3 * cubic), all(linear))};
  } else {
    const Vector value = sigmoid(x);
    return {value, value * (all(1) - value)};
  }
}

template <Curve curve>
void activate_as(std::size_t size, const float* input, const float* gradient, float* output) {
  if (gradient == nullptr) {
    for_each_place(size, [=](auto place) HWY_ATTR {
      const Vector x = place.load(input);
      place.store(output, x * gate_at<curve>(x).value);
    });
    return;
  }
  for_each_place(size, [=](auto place) HWY_ATTR {
    const Vector x = place.load(input);
    const Gate gate = gate_at<curve>(x);
    place.store(output, place.load(gradient) * hn::MulAdd(x, gate.slope, gate.value));
  });
}

void activate_range(Curve curve, std::size_t size, const float* input, const float* gradient,
                    float* output) {
  if (curve == Curve::gelu) activate_as<Curve::gelu>(size, input, gradient, output);
  if (curve == Curve::gelu_tanh) activate_as<Curve::gelu_tanh>(size, input, gradient, output);
  if (curve == Curve::silu) activate_as<Curve::silu>(size, input, gradient, output);
}

/// MurmurHash3's last step.
HWY_INLINE hn::Vec<Words> scrambled(hn::Vec<Words> bits) {
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(words, 0x85EBCA6BU));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), hn::Set(words, 0xC2B2AE35U));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

void draw_mask_range(std::size_t first, std::size_t end, double chance, std::uint64_t seed,
                     float* mask) {
  const auto threshold =
      hn::Set(words, static_cast<std::uint32_t>(std::min(chance * 0x1p32, 0x1p32 - 1)));
  const auto key = hn::Set(words, static_cast<std::uint32_t>(seed >> 32U));
  const Vector kept = all(chance < 1 ? static_cast<float>(1 / (1 - chance)) : 0);
  for_each_place(end - first, [&](auto place) HWY_ATTR {
    const auto bits = scrambled(hn::Xor(
        scrambled(hn::Iota(words, static_cast<std::uint32_t>(seed + first + place.at))), key));
    place.store(mask + first,
                hn::IfThenZeroElse(hn::RebindMask(floats, hn::Lt(bits, threshold)), kept));
  });
}

template <typename Term>
HWY_INLINE float sum_over(std::size_t size, const Term& term) {
  Vector sum = all(0);
  for_each_place(size, [&](auto place) HWY_ATTR { sum = sum + term(place); });
  return hn::ReduceSum(floats, sum);
}

void normalize_row(const Norm& norm, std::size_t row, const float* bias, float* outputs) {
  const std::size_t width = norm.shape.width;
  const float* const input = norm.input + (row * width);
  const float* const scale = norm.scale;
  const auto count = static_cast<float>(width);
  const float mean =
      norm.centres ? sum_over(width, [&](auto place) HWY_ATTR { return place.load(input); }) / count
                   : 0;
  const float squares = sum_over(width, [&](auto place) HWY_ATTR {
    const Vector centred = place.load(input, mean) - all(mean);
    return centred * centred;
  });
  const float inverse = 1 / std::sqrt((squares / count) + norm.epsilon);
  norm.statistics[2 * row] = mean;
  norm.statistics[(2 * row) + 1] = inverse;
  for_each_place(width, [=](auto place) HWY_ATTR {
    place.store(outputs + (row * width),
                hn::MulAdd((place.load(input) - all(mean)) * all(inverse), place.load(scale),
                           bias == nullptr ? all(0) : place.load(bias)));
  });
}

void normalize_row_backward(const Norm& norm, std::size_t row, const float* gradients,
                            float* results) {
  const std::size_t width = norm.shape.width;
  const float* const input = norm.input + (row * width);
  const float* const gradient = gradients + (row * width);
  const float* const scale = norm.scale;
  const float mean = norm.statistics[2 * row];
  const float inverse = norm.statistics[(2 * row) + 1];
  const auto scaled = [=](auto place) HWY_ATTR { return place.load(gradient) * place.load(scale); };
  const auto normal = [=](auto place)
                          HWY_ATTR { return (place.load(input) - all(mean)) * all(inverse); };
  const auto count = static_cast<float>(width);
  const float shift = norm.centres ? sum_over(width, scaled) / count : 0;
  const float along =
      sum_over(width, [&](auto place) HWY_ATTR { return scaled(place) * normal(place); }) / count;
  for_each_place(width, [&](auto place) HWY_ATTR {
    place.store(
        results + (row * width),
        hn::NegMulAdd(normal(place), all(along), scaled(place) - all(shift)) * all(inverse));
  });
}

/// Sums these columns of the rows, each times the norm's normalized input if there is a norm.
void sum_columns(Shape shape, const float* input, const Norm* norm, std::size_t first,
                 std::size_t end, float* sums) {
  std::fill(sums + first, sums + end, 0.0F);
  for (std::size_t row = 0; row < shape.rows; ++row) {
    const std::size_t start = (row * shape.width) + first;
    const float* const normed = norm == nullptr ? nullptr : norm->input + start;
    const Vector mean = all(norm == nullptr ? 0 : norm->statistics[2 * row]);
    const Vector inverse = all(norm == nullptr ? 0 : norm->statistics[(2 * row) + 1]);
    for_each_place(end - first, [=](auto place) HWY_ATTR {
      const Vector factor = normed == nullptr ? all(1) : (place.load(normed) - mean) * inverse;
      place.store(sums + first,
                  hn::MulAdd(place.load(input + start), factor, place.load(sums + first)));
    });
  }
}

float softmax_row(float* row, std::size_t size, bool divides) {
  constexpr float lowest = -std::numeric_limits<float>::infinity();
  Vector largest = all(lowest);
  for_each_place(size,
                 [&](auto place) HWY_ATTR { largest = hn::Max(largest, place.load(row, lowest)); });
  const float top = hn::ReduceMax(floats, largest);
  const float sum = sum_over(size, [=](auto place) HWY_ATTR {
    const Vector values = exponential(place.load(row, lowest) - all(top));
    place.store(row, values);
    return values;
  });
  if (divides)
    for_each_place(size,
                   [=](auto place) HWY_ATTR { place.store(row, place.load(row) * all(1 / sum)); });
  return top + std::log(sum);
}

void softmax_row_backward(const float* chances, float* gradient, std::size_t size) {
  const float mean = sum_over(
      size, [=](auto place) HWY_ATTR { return place.load(chances) * place.load(gradient); });
  for_each_place(size, [=](auto place) HWY_ATTR {
    place.store(gradient, place.load(chances) * (place.load(gradient) - all(mean)));
  });
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {
namespace {

HWY_EXPORT(activate_range);
HWY_EXPORT(draw_mask_range);
HWY_EXPORT(normalize_row);
HWY_EXPORT(normalize_row_backward);
HWY_EXPORT(sum_columns);
HWY_EXPORT(softmax_row);
HWY_EXPORT(softmax_row_backward);

template <typename Work>
void for_each_row(Shape shape, const ParallelFor& parallel_for, const Work& work) {
  share_out(parallel_for, shape.rows, shape.width, [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end; ++row) work(row);
  });
}

/// Each thread takes some columns of all rows, so no sum depends on the threads.
void share_columns(Shape shape, const float* input, const Norm* norm, float* sums,
                   const ParallelFor& parallel_for) {
  constexpr std::size_t unit = 16;
  share_out(parallel_for, (shape.width + unit - 1) / unit, shape.rows * unit,
            [&](std::size_t first, std::size_t end) {
              HWY_DYNAMIC_DISPATCH(sum_columns)(shape, input, norm,
                                                std::min(first * unit, shape.width),
                                                std::min(end * unit, shape.width), sums);
            });
}

}  // namespace

void normalize(const Norm& norm, const float* bias, float* output,
               const ParallelFor& parallel_for) {
  for_each_row(norm.shape, parallel_for, [&](std::size_t row) {
    HWY_DYNAMIC_DISPATCH(normalize_row)(norm, row, bias, output);
  });
}

void normalize_backward(const Norm& norm, const float* output_gradient, float* input_gradient,
                        float* scale_gradient, const ParallelFor& parallel_for) {
  for_each_row(norm.shape, parallel_for, [&](std::size_t row) {
    HWY_DYNAMIC_DISPATCH(normalize_row_backward)(norm, row, output_gradient, input_gradient);
  });
  if (scale_gradient != nullptr)
    share_columns(norm.shape, output_gradient, &norm, scale_gradient, parallel_for);
}

void sum_rows(Shape shape, const float* input, float* sums, const ParallelFor& parallel_for) {
  share_columns(shape, input, nullptr, sums, parallel_for);
}

void activate(Curve curve, std::size_t size, const float* input, const float* output_gradient,
              float* output, const ParallelFor& parallel_for) {
  share_out(parallel_for, size, 4, [&](std::size_t first, std::size_t end) {
    const float* const gradient = output_gradient == nullptr ? nullptr : output_gradient + first;
    HWY_DYNAMIC_DISPATCH(activate_range)(curve, end - first, input + first, gradient,
                                         output + first);
  });
}

void draw_mask(std::size_t size, double chance, std::uint64_t seed, float* mask,
               const ParallelFor& parallel_for) {
  share_out(parallel_for, size, 2, [&](std::size_t first, std::size_t end) {
    HWY_DYNAMIC_DISPATCH(draw_mask_range)(first, end, chance, seed, mask);
  });
}

void cross_entropy(Shape shape, float* logits, const std::int64_t* labels, float* losses,
                   bool differentiates, const ParallelFor& parallel_for) {
  for_each_row(shape, parallel_for, [&](std::size_t index) {
    float* const row = logits + (index * shape.width);
    const float right = row[labels[index]];
    losses[index] = HWY_DYNAMIC_DISPATCH(softmax_row)(row, shape.width, differentiates) - right;
    row[labels[index]] -= 1;
  });
}

void softmax(float* row, std::size_t size) { HWY_DYNAMIC_DISPATCH(softmax_row)(row, size, true); }

void softmax_backward(const float* chances, float* gradient, std::size_t size) {
  HWY_DYNAMIC_DISPATCH(softmax_row_backward)(chances, gradient, size);
}

}  // namespace waypost::kernels
#endif
