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

/// Computes e^x for x up to 0, to about 2e-7. Below -60 it returns 0, which keeps denormals, and
/// their slow arithmetic, out of the products that follow.
HWY_INLINE Vector exponential(Vector x) {
  // Adding this leaves the nearest whole number in the lowest bits.
  const Vector shifter = splat(0x1.8p23F);
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Vector twos = shifted - shifter;
  // ln 2 in two parts, of which the first is exact when it is multiplied.
  const Vector rest = hn::NegMulAdd(twos, splat(1.428606765e-6F),
                                    hn::NegMulAdd(twos, splat(45'426.0F / 65'536), x));
  Vector series = splat(1.0F / 720);
  HWY_UNROLL(6)
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, rest, splat(term));
  const auto power =
      hn::Add(hn::ShiftLeft<23>(hn::BitCast(words, shifted)), hn::BitCast(words, splat(1)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-60)), series * hn::BitCast(floats, power));
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exponential(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)) / (splat(1) + small);
}

/// Each activation is x times a gate. The gate's value and slope give both it and its derivative.
struct Gate {
  Vector value;
  Vector slope;
};

template <Activation activation>
HWY_INLINE Gate gate_at(Vector x) {
  if constexpr (activation == Activation::gelu) {
    // The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun, to 7.5e-8.
    const Vector density = exponential(splat(-0.5F) * x * x) * splat(0.3989422804F);
    const Vector t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1));
    Vector series = splat(1.330274429F);
    HWY_UNROLL(4)
    for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
      series = hn::MulAdd(series, t, splat(term));
    const Vector tail = density * series * t;
    return {hn::IfThenElse(hn::Lt(x, splat(0)), tail, splat(1) - tail), density};
  } else if constexpr (activation == Activation::gelu_tanh) {
    // (1 + tanh u) / 2 is the sigmoid of 2u.
    constexpr float linear = 1.5957691216F;
    constexpr float cubic = linear * 0.044715F;
    const Vector value = sigmoid(x * hn::MulAdd(x * x, splat(cubic), splat(linear)));
    return {value, value * (splat(1) - value) * hn::MulAdd(x * x, splat(3 * cubic), splat(linear))};
  } else {
    const Vector value = sigmoid(x);
    return {value, value * (splat(1) - value)};
  }
}

template <Activation activation>
void activate_as(std::size_t size, const float* input, const float* gradient, float* output) {
  if (gradient == nullptr) {
    for_each_vector(size, [=](auto range) HWY_ATTR {
      const Vector x = range.load(input);
      range.store(output, x * gate_at<activation>(x).value);
    });
    return;
  }
  for_each_vector(size, [=](auto range) HWY_ATTR {
    const Vector x = range.load(input);
    const Gate gate = gate_at<activation>(x);
    range.store(output, range.load(gradient) * hn::MulAdd(x, gate.slope, gate.value));
  });
}

void activate_range(Activation activation, std::size_t size, const float* input,
                    const float* gradient, float* output) {
  if (activation == Activation::gelu) activate_as<Activation::gelu>(size, input, gradient, output);
  if (activation == Activation::gelu_tanh)
    activate_as<Activation::gelu_tanh>(size, input, gradient, output);
  if (activation == Activation::silu) activate_as<Activation::silu>(size, input, gradient, output);
}

/// MurmurHash3's last step.
HWY_INLINE hn::Vec<Words> murmur_mix(hn::Vec<Words> bits) {
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(words, 0x85EBCA6BU));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), hn::Set(words, 0xC2B2AE35U));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

void draw_mask_range(std::size_t first, std::size_t end, double probability, std::uint64_t seed,
                     float* mask) {
  const auto threshold =
      hn::Set(words, static_cast<std::uint32_t>(std::min(probability * 0x1p32, 0x1p32 - 1)));
  const auto key = hn::Set(words, static_cast<std::uint32_t>(seed >> 32U));
  const Vector kept = splat(probability < 1 ? static_cast<float>(1 / (1 - probability)) : 0);
  for_each_vector(end - first, [&](auto range) HWY_ATTR {
    const auto bits = murmur_mix(hn::Xor(
        murmur_mix(hn::Iota(words, static_cast<std::uint32_t>(seed + first + range.at))), key));
    range.store(mask + first,
                hn::IfThenZeroElse(hn::RebindMask(floats, hn::Lt(bits, threshold)), kept));
  });
}

template <typename Term>
HWY_INLINE float sum_over(std::size_t size, const Term& term) {
  Vector sum = splat(0);
  for_each_vector(size, [&](auto range) HWY_ATTR { sum = sum + term(range); });
  return hn::ReduceSum(floats, sum);
}

void normalize_row(const Norm& norm, std::size_t row, const float* bias, float* outputs) {
  const std::size_t width = norm.shape.width;
  const float* const input = norm.input + (row * width);
  const float* const scale = norm.scale;
  const auto count = static_cast<float>(width);
  const float mean =
      norm.subtracts_mean
          ? sum_over(width, [&](auto range) HWY_ATTR { return range.load(input); }) / count
          : 0;
  const float squares = sum_over(width, [&](auto range) HWY_ATTR {
    const Vector centered = range.load(input, mean) - splat(mean);
    return centered * centered;
  });
  const float inverse = 1 / std::sqrt((squares / count) + norm.epsilon);
  norm.statistics[2 * row] = mean;
  norm.statistics[(2 * row) + 1] = inverse;
  for_each_vector(width, [=](auto range) HWY_ATTR {
    range.store(outputs + (row * width),
                hn::MulAdd((range.load(input) - splat(mean)) * splat(inverse), range.load(scale),
                           bias == nullptr ? splat(0) : range.load(bias)));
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
  const auto scaled = [=](auto range) HWY_ATTR { return range.load(gradient) * range.load(scale); };
  const auto normal = [=](auto range)
                          HWY_ATTR { return (range.load(input) - splat(mean)) * splat(inverse); };
  const auto count = static_cast<float>(width);
  const float shift = norm.subtracts_mean ? sum_over(width, scaled) / count : 0;
  const float projection =
      sum_over(width, [&](auto range) HWY_ATTR { return scaled(range) * normal(range); }) / count;
  for_each_vector(width, [&](auto range) HWY_ATTR {
    range.store(results + (row * width),
                hn::NegMulAdd(normal(range), splat(projection), scaled(range) - splat(shift)) *
                    splat(inverse));
  });
}

/// Sums these columns over all rows. If `norm` is not null, each element is first multiplied by the
/// norm's normalized input, which gives the gradient of its scale.
void sum_columns(Shape shape, const float* input, const Norm* norm, std::size_t first,
                 std::size_t end, float* sums) {
  std::fill(sums + first, sums + end, 0.0F);
  for (std::size_t row = 0; row < shape.rows; ++row) {
    const std::size_t start = (row * shape.width) + first;
    const float* const normed = norm == nullptr ? nullptr : norm->input + start;
    const Vector mean = splat(norm == nullptr ? 0 : norm->statistics[2 * row]);
    const Vector inverse = splat(norm == nullptr ? 0 : norm->statistics[(2 * row) + 1]);
    for_each_vector(end - first, [=](auto range) HWY_ATTR {
      const Vector factor = normed == nullptr ? splat(1) : (range.load(normed) - mean) * inverse;
      range.store(sums + first,
                  hn::MulAdd(range.load(input + start), factor, range.load(sums + first)));
    });
  }
}

/// Returns the row's log-sum-exp. It leaves the row's softmax, or unnormalized exponentials if it
/// does not divide.
float softmax_row(float* row, std::size_t size, bool divides) {
  constexpr float lowest = -std::numeric_limits<float>::infinity();
  Vector largest = splat(lowest);
  for_each_vector(
      size, [&](auto range) HWY_ATTR { largest = hn::Max(largest, range.load(row, lowest)); });
  const float top = hn::ReduceMax(floats, largest);
  const float sum = sum_over(size, [=](auto range) HWY_ATTR {
    const Vector values = exponential(range.load(row, lowest) - splat(top));
    range.store(row, values);
    return values;
  });
  if (divides)
    for_each_vector(
        size, [=](auto range) HWY_ATTR { range.store(row, range.load(row) * splat(1 / sum)); });
  return top + std::log(sum);
}

void softmax_row_backward(const float* probabilities, float* gradient, std::size_t size) {
  const float mean = sum_over(
      size, [=](auto range) HWY_ATTR { return range.load(probabilities) * range.load(gradient); });
  for_each_vector(size, [=](auto range) HWY_ATTR {
    range.store(gradient, range.load(probabilities) * (range.load(gradient) - splat(mean)));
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
  parallel_by_cost(parallel_for, shape.rows, shape.width, [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end; ++row) work(row);
  });
}

/// Each thread takes some columns of all rows, so no sum depends on the threads.
void sum_columns_in_parallel(Shape shape, const float* input, const Norm* norm, float* sums,
                             const ParallelFor& parallel_for) {
  constexpr std::size_t unit = 16;
  parallel_by_cost(parallel_for, (shape.width + unit - 1) / unit, shape.rows * unit,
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
    sum_columns_in_parallel(norm.shape, output_gradient, &norm, scale_gradient, parallel_for);
}

void sum_rows(Shape shape, const float* input, float* sums, const ParallelFor& parallel_for) {
  sum_columns_in_parallel(shape, input, nullptr, sums, parallel_for);
}

void activate(Activation activation, std::size_t size, const float* input,
              const float* output_gradient, float* output, const ParallelFor& parallel_for) {
  parallel_by_cost(parallel_for, size, 4, [&](std::size_t first, std::size_t end) {
    const float* const gradient = output_gradient == nullptr ? nullptr : output_gradient + first;
    HWY_DYNAMIC_DISPATCH(activate_range)(activation, end - first, input + first, gradient,
                                         output + first);
  });
}

void draw_mask(std::size_t size, double probability, std::uint64_t seed, float* mask,
               const ParallelFor& parallel_for) {
  parallel_by_cost(parallel_for, size, 2, [&](std::size_t first, std::size_t end) {
    HWY_DYNAMIC_DISPATCH(draw_mask_range)(first, end, probability, seed, mask);
  });
}

void cross_entropy(Shape shape, float* logits, const std::int64_t* labels, float* losses,
                   bool needs_gradient, const ParallelFor& parallel_for) {
  for_each_row(shape, parallel_for, [&](std::size_t index) {
    float* const row = logits + (index * shape.width);
    const float label_logit = row[labels[index]];
    losses[index] =
        HWY_DYNAMIC_DISPATCH(softmax_row)(row, shape.width, needs_gradient) - label_logit;
    row[labels[index]] -= 1;
  });
}

void softmax(float* row, std::size_t size) { HWY_DYNAMIC_DISPATCH(softmax_row)(row, size, true); }

void softmax_backward(const float* probabilities, float* gradient, std::size_t size) {
  HWY_DYNAMIC_DISPATCH(softmax_row_backward)(probabilities, gradient, size);
}

}  // namespace waypost::kernels
#endif
