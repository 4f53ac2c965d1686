// The trainer as a library. A program gives `Trainer` a `Model`, a `Dataset` and
// `TrainingArguments`, and gets a tracked training loop with evaluation, checkpoints, an exact
// resume and data parallelism. This header includes all that such a program needs. See
// docs/how-to/trainer-library.md for an example.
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

namespace trainer {
class Collectives;
}

/// The result of `Trainer::predict`, and the input of a metrics function. The tensors have a row
/// for each example, in the data's order, and are on the CPU of every rank. Rows of uneven length
/// are padded with `no_label`.
struct Predictions {
  torch::Tensor predictions{};
  /// The batches' `labels`, or an undefined tensor if they have none.
  torch::Tensor labels{};
  Metrics metrics{};
};

using MetricsFunction = std::function<Metrics(const Predictions&)>;

struct OptimizerAndScheduler {
  std::shared_ptr<torch::optim::Optimizer> optimizer{};
  /// Returns the factor on each group's learning rate for a step, which counts from 1. It must be a
  /// function of the step alone, since no state of it is saved. If it is empty, the rates stay
  /// fixed.
  std::function<double(std::int64_t step)> scheduler{};
};

struct TrainingResult {
  /// Either `finished` or `preempted`. A failure throws instead.
  State state = State::finished;
  /// The number of steps that are done in all, and the number that this call took.
  std::int64_t step = 0;
  std::int64_t steps_taken = 0;
  /// Whether the checkpoint had finished already, so that this call did nothing.
  bool was_finished = false;
  /// Whether `eval.patience` or a callback ended the training before its last planned step.
  bool has_stopped_early = false;
  /// Whether a stop signal arrived, even one that came too late to keep the training from
  /// finishing. The program should then exit soon.
  bool was_signalled = false;
  /// The metrics of the last evaluation.
  Metrics metrics{};
  /// The step whose evaluation had the best score, if any had one.
  std::optional<std::int64_t> best_step{};

  /// The status for `main` to return, which tells a job script whether to start the job again.
  [[nodiscard]] int exit_status() const {
    return state == State::preempted ? preempted_exit_status : 0;
  }
};

/// Trains a model, and records that as one run. It is for one thread at a time. Under a launcher,
/// every rank must make the same calls. A failure throws `Error` on every rank, except
/// that an exception from the program's own code stays as it is on the rank that threw it.
class WAYPOST_API Trainer {
 public:
  /// Checks the arguments and moves the model to its device. Nothing is stored yet.
  Trainer(std::shared_ptr<Model> model, TrainingArguments arguments);
  /// Ends the run, if `train` has not.
  virtual ~Trainer();
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  void add_callback(std::shared_ptr<Callback> callback);
  /// The function's metrics join `loss` in every evaluation.
  void set_metrics_function(MetricsFunction function);

  /// Trains, and continues from the experiment's last checkpoint if it has one. It may be called
  /// only once. A preemption or a failure ends the run. After a finish the run stays open for
  /// logging.
  TrainingResult train(Dataset& training, Dataset* validation = nullptr);
  /// `evaluate` and `predict` count each example once, whatever the batch size and the number of
  /// ranks. They log nothing.
  Metrics evaluate(Dataset& data);
  Predictions predict(Dataset& data);

  /// The forward pass of training, which runs under autocast. The loop does the backward pass.
  ///
  /// Neither this method nor `prediction_step` may use `world()`, since another rank may have no
  /// batch. To check the weights before they are saved, the trainer may call either of them on the
  /// last step's batches again, with the model in evaluation mode.
  virtual Output training_step(const Tensors& batch);
  /// The forward pass of `evaluate` and `predict`, without gradients and in evaluation mode.
  virtual Output prediction_step(const Tensors& batch);
  /// Makes the optimizer for a training of `steps` steps in all. Any of LibTorch's optimizers will
  /// do, provided that its `step` needs no closure.
  virtual OptimizerAndScheduler create_optimizer_and_scheduler(std::int64_t steps);

  /// Returns the tracked run. The first call starts it, and must be made on every rank. `train`
  /// makes that call if the program has not.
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
  std::unique_ptr<trainer::Collectives> collectives_;
  std::vector<std::shared_ptr<Callback>> callbacks_;
  MetricsFunction metrics_function_;
  std::optional<Run> run_;
  bool has_trained_ = false;
};

}  // namespace waypost
