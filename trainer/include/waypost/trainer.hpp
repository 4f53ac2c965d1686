#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <torch/optim/optimizer.h>
#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/callback.hpp>
#include <waypost/trainer/data.hpp>
#include <waypost/trainer/model.hpp>
#include <waypost/trainer/world.hpp>
#include <waypost/waypost.hpp>

namespace waypost {

/// A row for each example, in the data's order, on the CPU and on every rank. Rows of uneven
/// length are padded with `no_label`.
struct Predictions {
  torch::Tensor predictions{};
  /// The batches' `labels`. Undefined if they have none.
  torch::Tensor labels{};
  Metrics metrics{};
};

using MetricsFunction = std::function<Metrics(const Predictions&)>;

struct OptimizerAndScheduler {
  std::shared_ptr<torch::optim::Optimizer> optimizer{};
  /// The factor on each group's learning rate for a step, which counts from 1. It is a function of
  /// the step alone, so it has no state to save. If it is empty, the rates stay as they are.
  std::function<double(std::int64_t step)> scheduler{};
};

struct TrainingResult {
  /// `finished` or `preempted`.
  State state = State::finished;
  /// How many are done, and how many of them by this call.
  std::int64_t step = 0;
  std::int64_t steps_taken = 0;
  /// Whether the checkpoint had finished already, so that this call did nothing.
  bool was_finished = false;
  /// For want of progress, or because a callback said so.
  bool has_stopped_early = false;
  /// Also if it came too late to keep the training from finishing. The program should exit soon.
  bool was_signalled = false;
  /// Of the last evaluation.
  Metrics metrics{};
  std::optional<std::int64_t> best_step{};

  [[nodiscard]] int exit_status() const {
    return state == State::preempted ? preempted_exit_status : 0;
  }
};

/// Trains a model, and records that as one run. Under `mpirun` or `srun`, every rank makes the
/// same calls. Failures throw `Error`, on every rank. See docs/trainer-library.md.
class WAYPOST_API Trainer {
 public:
  /// Checks the arguments and moves the model to its device. Nothing is stored yet.
  Trainer(std::shared_ptr<Model> model, TrainingArguments arguments);
  /// Ends the run, if `train` has not.
  virtual ~Trainer();
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  void add_callback(std::shared_ptr<Callback> callback);
  /// Its metrics join `loss` in every evaluation.
  void set_metrics_function(MetricsFunction function);

  /// Trains from the experiment's last checkpoint, if it has one. A preemption or a failure ends
  /// the run; after a finish it stays open, for the caller to log to.
  TrainingResult train(Dataset& training, Dataset* validation = nullptr);
  /// Counts each example once, whatever the batch size and the ranks. These two log nothing.
  Metrics evaluate(Dataset& data);
  Predictions predict(Dataset& data);

  /// The forward pass of training, under autocast. The loop does the backward pass. In this and
  /// the next, the `world` must not be used, since another rank may have no batch. To check weights
  /// before they are saved, either may get the last step's batches again, in evaluation mode.
  virtual Output training_step(const Tensors& batch);
  /// The same for `evaluate` and `predict`, without gradients and in evaluation mode.
  virtual Output prediction_step(const Tensors& batch);
  /// For a training of so many steps in all. Any of LibTorch's optimizers will do, if its `step`
  /// needs no closure.
  virtual OptimizerAndScheduler create_optimizer_and_scheduler(std::int64_t steps);

  /// The first call starts the run, and must be made on every rank. `train` makes it.
  Run& run();
  [[nodiscard]] Model& model() const { return *model_; }
  [[nodiscard]] const TrainingArguments& arguments() const { return arguments_; }
  [[nodiscard]] const World& world() const { return world_; }
  [[nodiscard]] torch::Device device() const { return device_; }

 private:
  std::shared_ptr<Model> model_;
  TrainingArguments arguments_;
  World world_;
  torch::Device device_;
  std::vector<std::shared_ptr<Callback>> callbacks_;
  MetricsFunction metrics_function_;
  std::optional<Run> run_;
  bool has_trained_ = false;
};

}  // namespace waypost
