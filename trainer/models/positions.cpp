#include "trainer/models/positions.hpp"

namespace waypost::trainer {
namespace {

/// Returns, for each token, the length of its example. `starts` has each example's first index.
torch::Tensor example_lengths(const torch::Tensor& ids, const torch::Tensor& starts) {
  const torch::Tensor examples = starts.to(ids.device(), torch::kLong);
  return torch::zeros_like(ids).scatter_reduce(1, examples, ids + 1, "amax").gather(1, examples);
}

Rotation rotation_for(const Rotary& rotary, const torch::Tensor& ids, const torch::Tensor& starts) {
  if (rotary.frequencies.empty()) return {};
  const auto on_device = [&](const std::vector<double>& numbers) {
    return torch::tensor(numbers, torch::kFloat).to(ids.device());
  };
  torch::Tensor frequencies = on_device(rotary.frequencies);
  if (!rotary.long_frequencies.empty()) {
    const torch::Tensor is_long = example_lengths(ids, starts).gt(rotary.short_length_max);
    frequencies =
        torch::where(is_long.unsqueeze(2), on_device(rotary.long_frequencies), frequencies);
  }
  const torch::Tensor angles = (ids.unsqueeze(2).to(torch::kFloat) * frequencies).contiguous();
  return {angles.cos() * rotary.gain, angles.sin() * rotary.gain};
}

}  // namespace

Positions::Positions(const ModelConfig& config, const torch::Tensor& ids) : ids_(ids) {
  const torch::Tensor indices = torch::arange(ids.size(1), torch::kInt);
  const torch::Tensor starts = std::get<0>((indices * ids.cpu().eq(0)).cummax(1));
  full_ = {rotation_for(config.rotary, ids, starts), starts};
  if (config.window == 0) return;
  sliding_ = {rotation_for(config.sliding_rotary, ids, starts),
              torch::maximum(starts, indices - (config.window - 1))};
}

}  // namespace waypost::trainer
