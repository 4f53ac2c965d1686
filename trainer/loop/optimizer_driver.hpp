#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <waypost/trainer.hpp>

namespace waypost::trainer {

/// AdamW and the schedule that the arguments describe.
OptimizerAndScheduler default_optimizer(const Model& model, const TrainingArguments& training,
                                        std::int64_t steps);

/// An optimizer's part of a checkpoint: its own tensors, or else all of it as LibTorch saves it.
struct OptimizerState {
  Tensors tensors;
  std::string archive;
};

void write_optimizer_state(const OptimizerState& state, const std::filesystem::path& checkpoint);

/// Drives any optimizer through a training.
class OptimizerDriver {
 public:
  OptimizerDriver(OptimizerAndScheduler parts, double clip);

  /// Those of all its groups that need a gradient at present.
  [[nodiscard]] std::vector<torch::Tensor> trainable() const;
  [[nodiscard]] torch::optim::Optimizer& optimizer() const { return *parts_.optimizer; }
  void zero_grad();

  struct Update {
    /// The first group's.
    double learning_rate = 0;
    /// Before clipping. If it is not finite, the weights stay as they were.
    double gradient_norm = 0;
  };
  /// Makes `step` from the gradients times `scale`.
  Update update(std::int64_t step, double scale);

  [[nodiscard]] OptimizerState state() const;
  /// The options stay as they are, so that the arguments outrank the checkpoint.
  void load(const std::filesystem::path& checkpoint, torch::Device device);

 private:
  double clip_and_step(double scale);

  OptimizerAndScheduler parts_;
  double clip_;
  std::vector<double> base_rates_;
  std::vector<torch::Tensor> parameters_;
};

}  // namespace waypost::trainer
