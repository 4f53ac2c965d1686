#include "trainer/models/positions.hpp"

#include "trainer/base/device.hpp"

namespace waypost::trainer {
namespace {

/// Returns, for each token, the length of its example. `starts` has each example's first index.
torch::Tensor example_lengths(const torch::Tensor& ids, const torch::Tensor& starts) {
  const torch::Tensor examples = starts.to(torch::kLong);
  return torch::zeros_like(ids).scatter_reduce(1, examples, ids + 1, "amax").gather(1, examples);
}

}  // namespace

ExampleBounds example_bounds(const torch::Tensor& ids, const torch::Tensor& is_token) {
  const torch::Tensor begins = is_token.defined() ? ids.eq(0) & is_token : ids.eq(0);
  begins.select(1, 0).fill_(true);
  const torch::Tensor bounds = torch::cat(
      {begins.flatten().nonzero().flatten(), torch::full({1}, ids.numel(), torch::kLong)});
  return {bounds.to(torch::kInt), bounds.diff().max().item<std::int64_t>()};
}

Positions::Positions(const ModelConfig& config, const torch::Tensor& ids,
                     const torch::Tensor& is_token, torch::Device device) {
  // At position 0, padding is part of no example.
  const torch::Tensor counted = is_token.defined() ? ids * is_token : ids;
  ids_ = to_device(counted, device);
  if (!device.is_cpu()) {
    examples_ = example_bounds(ids, is_token);
    examples_.bounds = to_device(examples_.bounds, device);
  }
  const torch::Tensor indices = torch::arange(ids.size(1), torch::kInt);
  const torch::Tensor starts = std::get<0>((indices * counted.eq(0)).cummax(1));
  const auto on_device = [&](const std::vector<double>& numbers) {
    return to_device(torch::tensor(numbers, torch::kFloat), device);
  };
  const auto rotation_for = [&](const Rotary& rotary) -> Rotation {
    if (rotary.frequencies.empty()) return {};
    torch::Tensor frequencies = on_device(rotary.frequencies);
    if (!rotary.long_frequencies.empty()) {
      const torch::Tensor is_long = example_lengths(counted, starts).gt(rotary.short_length_max);
      frequencies = torch::where(to_device(is_long, device).unsqueeze(2),
                                 on_device(rotary.long_frequencies), frequencies);
    }
    const torch::Tensor angles = (ids_.unsqueeze(2).to(torch::kFloat) * frequencies).contiguous();
    return {angles.cos() * rotary.gain, angles.sin() * rotary.gain};
  };
  full_ = {rotation_for(config.rotary), starts};
  if (config.window == 0) return;
  sliding_ = {rotation_for(config.sliding_rotary),
              torch::maximum(starts, indices - (config.window - 1))};
}

}  // namespace waypost::trainer
