#include "trainer/models/positions.hpp"

namespace waypost::trainer {
namespace {

Rotation rotation_for(const Rotary& rotary, const torch::Tensor& ids, std::int64_t length) {
  if (rotary.frequencies.empty()) return {};
  const torch::Tensor frequencies = torch::tensor(rotary.frequencies_for(length), torch::kFloat);
  const torch::Tensor angles =
      (ids.unsqueeze(2).to(torch::kFloat) * frequencies.to(ids.device())).contiguous();
  return {angles.cos() * rotary.gain, angles.sin() * rotary.gain};
}

}  // namespace

Positions::Positions(const ModelConfig& config, const torch::Tensor& ids) : ids_(ids) {
  const torch::Tensor on_cpu = ids.cpu();
  const std::int64_t length = on_cpu.max().item<std::int64_t>() + 1;
  const torch::Tensor indices = torch::arange(ids.size(1), torch::kInt);
  const torch::Tensor starts = std::get<0>((indices * on_cpu.eq(0)).cummax(1));
  full_ = {rotation_for(config.rotary, ids, length), starts};
  if (config.window == 0) return;
  sliding_ = {rotation_for(config.sliding_rotary, ids, length),
              torch::maximum(starts, indices - (config.window - 1))};
}

}  // namespace waypost::trainer
