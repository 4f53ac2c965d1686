#include "kernels/adamw.hpp"

#include <cmath>
#include <numeric>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/adamw.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace waypost::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void update_block(const AdamWTensor& tensor, const Block& block, float gradient_scale) {
  const hn::ScalableTag<float> tag;
  const auto constant = [tag](double value)
                            HWY_ATTR { return hn::Set(tag, static_cast<float>(value)); };
  const AdamWSettings& settings = tensor.settings;
  const auto step = static_cast<double>(tensor.step);
  const auto scale = constant(gradient_scale);
  const auto decay = constant(1 - (settings.learning_rate * settings.weight_decay));
  const auto first_rate = constant(1 - settings.beta1);
  const auto second_rate = constant(1 - settings.beta2);
  const auto beta2 = constant(settings.beta2);
  const auto step_size = constant(settings.learning_rate / (1 - std::pow(settings.beta1, step)));
  const auto correction = constant(1 / std::sqrt(1 - std::pow(settings.beta2, step)));
  const auto epsilon = constant(settings.epsilon);

  float* const HWY_RESTRICT weights = tensor.weights + block.offset;
  const float* const HWY_RESTRICT gradients = tensor.gradients + block.offset;
  float* const HWY_RESTRICT firsts = tensor.first_moments + block.offset;
  float* const HWY_RESTRICT seconds = tensor.second_moments + block.offset;
  const auto update = [&](std::size_t at, std::size_t count) HWY_ATTR {
    const auto gradient = hn::Mul(hn::LoadN(tag, gradients + at, count), scale);
    auto first = hn::LoadN(tag, firsts + at, count);
    first = hn::MulAdd(first_rate, hn::Sub(gradient, first), first);
    const auto second = hn::MulAdd(hn::Mul(second_rate, gradient), gradient,
                                   hn::Mul(beta2, hn::LoadN(tag, seconds + at, count)));
    const auto direction = hn::Div(first, hn::MulAdd(hn::Sqrt(second), correction, epsilon));
    const auto decayed = hn::Mul(hn::LoadN(tag, weights + at, count), decay);
    hn::StoreN(first, tag, firsts + at, count);
    hn::StoreN(second, tag, seconds + at, count);
    hn::StoreN(hn::NegMulAdd(step_size, direction, decayed), tag, weights + at, count);
  };
  const std::size_t lanes = hn::Lanes(tag);
  const std::size_t size = block.size;
  std::size_t at = 0;
  for (; at + lanes <= size; at += lanes) update(at, lanes);
  if (at < size) update(at, size - at);
}

double sum_of_squares(const float* values, std::size_t size) {
  const hn::ScalableTag<float> tag;
  auto sum = hn::Zero(tag);
  for (std::size_t at = 0; at < size; at += hn::Lanes(tag)) {
    const auto value = hn::LoadN(tag, values + at, size - at);
    sum = hn::MulAdd(value, value, sum);
  }
  return hn::ReduceSum(tag, sum);
}

}  // namespace
}  // namespace waypost::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace waypost::kernels {

HWY_EXPORT(update_block);
HWY_EXPORT(sum_of_squares);

void adamw_step(std::span<const AdamWTensor> tensors, float gradient_scale,
                const ParallelFor& parallel_for) {
  const std::vector<Block> blocks = cut_into_blocks(tensors, &AdamWTensor::size);
  parallel_for(blocks.size(), [&](std::size_t first, std::size_t end) {
    for (const Block& block : std::span(blocks).subspan(first, end - first)) {
      HWY_DYNAMIC_DISPATCH(update_block)(tensors[block.tensor], block, gradient_scale);
    }
  });
}

double gradient_norm(std::span<const AdamWTensor> tensors, const ParallelFor& parallel_for) {
  const std::vector<Block> blocks = cut_into_blocks(tensors, &AdamWTensor::size);
  std::vector<double> sums(blocks.size());
  parallel_for(blocks.size(), [&](std::size_t first, std::size_t end) {
    for (std::size_t index = first; index < end; ++index) {
      const Block& block = blocks[index];
      sums[index] = HWY_DYNAMIC_DISPATCH(sum_of_squares)(
          tensors[block.tensor].gradients + block.offset, block.size);
    }
  });
  return std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace waypost::kernels
#endif
