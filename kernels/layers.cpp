#include "kernels/layers.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/layers.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must precede Highway's other headers.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {

#include "kernels/vectors-inl.hpp"
// This needs the file above.
#include "kernels/functions-inl.hpp"

namespace {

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
  } else if constexpr (activation == Activation::relu) {
    return {hn::IfThenElseZero(hn::Gt(x, splat(0)), splat(1)), splat(0)};
  } else {
    const Vector value = sigmoid(x);
    return {value, value * (splat(1) - value)};
  }
}

template <Activation activation>
void activate_row_as(const Activating& args, std::size_t row, const float* gradients,
                     float* results) {
  const std::size_t width = args.shape.width;
  const float* const input = args.input + (row * args.input_width());
  const float* const factors = args.is_gated ? input + width : nullptr;
  if (gradients == nullptr) {
    for_each_vector(width, [=](auto range) HWY_ATTR {
      const Vector x = range.load(input);
      const Vector value = x * gate_at<activation>(x).value;
      range.store(results + (row * width),
                  factors == nullptr ? value : value * range.load(factors));
    });
    return;
  }
  float* const result = results + (row * args.input_width());
  for_each_vector(width, [=](auto range) HWY_ATTR {
    const Vector x = range.load(input);
    const Vector gradient = range.load(gradients + (row * width));
    const Gate gate = gate_at<activation>(x);
    const Vector through = gradient * hn::MulAdd(x, gate.slope, gate.value);
    range.store(result, factors == nullptr ? through : through * range.load(factors));
    if (factors != nullptr) range.store(result + width, gradient * x * gate.value);
  });
}

void activate_row(const Activating& args, std::size_t row, const float* gradients, float* results) {
  using enum Activation;
  if (args.activation == gelu) activate_row_as<gelu>(args, row, gradients, results);
  if (args.activation == gelu_tanh) activate_row_as<gelu_tanh>(args, row, gradients, results);
  if (args.activation == relu) activate_row_as<relu>(args, row, gradients, results);
  if (args.activation == silu) activate_row_as<silu>(args, row, gradients, results);
}

void rotate_row(const Rotating& args, std::size_t row, const float* inputs, float* outputs) {
  const std::size_t pairs = args.pairs;
  const float* const input = inputs + (row * args.shape.width);
  float* const output = outputs + (row * args.shape.width);
  const float* const cosines = args.cosines + (row * pairs);
  const float* const sines = args.sines + (row * pairs);
  const Vector direction = splat(args.is_inverse ? -1 : 1);
  std::copy_n(input, args.shape.width, output);
  for (std::size_t head = 0; head < args.heads * args.head_dim; head += args.head_dim) {
    for_each_vector(pairs, [=](auto range) HWY_ATTR {
      const Vector first = range.load(input + head);
      const Vector second = range.load(input + head + pairs);
      const Vector cosine = range.load(cosines);
      const Vector sine = range.load(sines) * direction;
      range.store(output + head, hn::NegMulAdd(second, sine, first * cosine));
      range.store(output + head + pairs, hn::MulAdd(first, sine, second * cosine));
    });
  }
}

void drop_range(const Dropout& dropout, std::size_t first, std::size_t end, const float* input,
                float* output) {
  for_each_vector(end - first, [=](auto range) HWY_ATTR {
    const Vector factors = dropout_factors(dropout.probability, dropout.seed, first + range.at);
    range.store(output + first, range.load(input + first) * factors);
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

float cross_entropy_row(const CrossEntropy& args, std::size_t index) {
  constexpr float lowest = -std::numeric_limits<float>::infinity();
  const std::size_t size = args.shape.width;
  const float cap = args.cap;
  float* const row = args.logits + (index * size);
  if (cap > 0) {
    for_each_vector(size,
                    [=](auto range) HWY_ATTR { range.store(row, soft_cap(range.load(row), cap)); });
  }
  Vector largest = splat(lowest);
  for_each_vector(
      size, [&](auto range) HWY_ATTR { largest = hn::Max(largest, range.load(row, lowest)); });
  const float top = hn::ReduceMax(floats, largest);
  const auto weights = [=](auto range)
                           HWY_ATTR { return exponential(range.load(row, lowest) - splat(top)); };
  const float sum = sum_over(size, weights);
  const auto slope = [=](Vector logits)
                         HWY_ATTR { return cap > 0 ? soft_cap_slope(logits, cap) : splat(1); };
  const float label_logit = row[args.labels[index]];
  if (args.needs_gradient) {
    for_each_vector(size, [=](auto range) HWY_ATTR {
      range.store(row, weights(range) * splat(1 / sum) * slope(range.load(row)));
    });
    row[args.labels[index]] -= hn::GetLane(slope(splat(label_logit)));
  }
  return top + std::log(sum) - label_logit;
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {
namespace {

HWY_EXPORT(activate_row);
HWY_EXPORT(rotate_row);
HWY_EXPORT(drop_range);
HWY_EXPORT(normalize_row);
HWY_EXPORT(normalize_row_backward);
HWY_EXPORT(sum_columns);
HWY_EXPORT(cross_entropy_row);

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
  parallel_by_cost(parallel_for, ceil_div(shape.width, unit), shape.rows * unit,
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

void activate(const Activating& args, const float* output_gradient, float* result,
              const ParallelFor& parallel_for) {
  for_each_row(args.shape, parallel_for, [&](std::size_t row) {
    HWY_DYNAMIC_DISPATCH(activate_row)(args, row, output_gradient, result);
  });
}

void rotate(const Rotating& args, const float* input, float* output,
            const ParallelFor& parallel_for) {
  for_each_row(args.shape, parallel_for, [&](std::size_t row) {
    HWY_DYNAMIC_DISPATCH(rotate_row)(args, row, input, output);
  });
}

void drop(const Dropout& dropout, std::size_t size, const float* input, float* output,
          const ParallelFor& parallel_for) {
  parallel_by_cost(parallel_for, size, 2, [&](std::size_t first, std::size_t end) {
    HWY_DYNAMIC_DISPATCH(drop_range)(dropout, first, end, input, output);
  });
}

void cross_entropy(const CrossEntropy& args, float* losses, const ParallelFor& parallel_for) {
  for_each_row(args.shape, parallel_for, [&](std::size_t row) {
    losses[row] = HWY_DYNAMIC_DISPATCH(cross_entropy_row)(args, row);
  });
}

}  // namespace waypost::kernels
#endif
