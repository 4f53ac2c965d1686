// Lets the loop treat every optimizer alike: it sets the learning rate, clips, steps, saves and
// loads. A `FusedOptimizer` takes a faster path for each of these than LibTorch's own do. The
// default optimizer and its schedule are made here too; a new kind of decay goes into
// `learning_rate_at`, with its name in base/argument_table.hpp.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <waypost/trainer.hpp>

#include "trainer/distributed/buckets.hpp"
#include "trainer/distributed/collectives.hpp"
#include "trainer/loop/optimizer_files.hpp"

namespace waypost::trainer {

/// Returns `FusedAdamW` with the schedule that the arguments describe, for `steps` steps in all.
/// Only parameters with two dimensions or more get weight decay.
OptimizerAndScheduler default_optimizer(const Model& model, const TrainingArguments& training,
                                        std::int64_t steps);

class OptimizerDriver {
 public:
  /// `clip` is the gradient's largest norm, or 0. Throws `invalid` if there is nothing to train.
  OptimizerDriver(OptimizerAndScheduler parts, double clip);

  /// Returns the parameters of all groups that require a gradient at present, each of them once.
  [[nodiscard]] std::vector<torch::Tensor> trainable() const;
  [[nodiscard]] torch::optim::Optimizer& optimizer() const { return *parts_.optimizer; }
  /// Gives the optimizer the buckets' slices in place of their parameters. Call it before any
  /// update or load. Throws `invalid` unless the optimizer is fused, since others may need whole
  /// tensors.
  void shard(const std::vector<Bucket>& buckets, Collectives& collectives);
  void zero_grad();

  struct Update {
    /// The rate of the first parameter group.
    double learning_rate = 0;
    /// The norm before clipping. If it is not finite, the weights stay as they were.
    torch::Tensor gradient_norm;
  };
  /// Applies the gradients, multiplied by `scale`, at the learning rate of `step`. A fused
  /// optimizer does not wait for a GPU. With sharding, this is collective.
  Update update(std::int64_t step, double scale);

  [[nodiscard]] OptimizerState state() const;
  /// Loads the state but not the options, so that the arguments outrank the checkpoint. Throws
  /// `invalid` if the checkpoint is of another kind of optimizer.
  void load(const std::vector<std::filesystem::path>& shards, const World& world,
            torch::Device device);

 private:
  torch::Tensor clip_and_step_unfused(double scale);

  OptimizerAndScheduler parts_;
  double clip_;
  std::vector<double> base_rates_;
  /// The model's parameters, each of them once.
  std::vector<torch::Tensor> parameters_;
  /// What the optimizer has of them, in the order of its groups.
  std::vector<OwnElements> own_;
  /// Null without sharding.
  Collectives* shard_collectives_ = nullptr;
  /// The shards' squared norms are added up here. It exists beforehand, since memory may run out.
  torch::Tensor squares_;
};

}  // namespace waypost::trainer
