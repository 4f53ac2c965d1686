// Holds the losses and gradient norms of the steps that have been started, as tensors on their
// device. Reading a number waits for a GPU, so the loop reads many steps at once.
#pragma once

#include <vector>

#include <torch/types.h>
#include <waypost/trainer/world.hpp>

#include "trainer/distributed/watchdog.hpp"

namespace waypost::trainer {

struct StepResult {
  std::int64_t step = 0;
  /// This rank's loss sums, one for each batch, and the factor that makes all ranks' sum a mean.
  std::vector<torch::Tensor> loss_sums{};
  double scale = 1;
  double learning_rate = 0;
  torch::Tensor gradient_norm{};
};

/// Waits for the device, which may in turn be waiting for the other ranks.
inline double read_number(const torch::Tensor& tensor) {
  const Watchdog::Waiting waiting;
  return tensor.item<double>();
}

/// Collective. Returns each step's mean loss over all ranks.
inline std::vector<double> read_losses(std::span<const StepResult> steps, const World& world) {
  std::vector<double> losses(steps.size());
  world.together([&] {
    for (std::size_t index = 0; index < steps.size(); ++index) {
      for (const torch::Tensor& sum : steps[index].loss_sums) losses[index] += read_number(sum);
    }
  });
  world.sum(losses);
  for (std::size_t index = 0; index < steps.size(); ++index) losses[index] *= steps[index].scale;
  return losses;
}

}  // namespace waypost::trainer
