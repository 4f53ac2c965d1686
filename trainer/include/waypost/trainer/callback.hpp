// Hooks into the training loop. A program derives from `Callback` to log more, or to ask for an
// evaluation, a checkpoint or an early end, and registers it with `Trainer::add_callback`.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <waypost/run.hpp>

namespace torch::optim {
class Optimizer;
}

namespace waypost {

using Metrics = std::map<std::string, double>;

/// Where training stands, and what a callback can ask of it. It is valid only during the call.
struct TrainingControl {
  Run* run = nullptr;
  torch::optim::Optimizer* optimizer = nullptr;
  /// The number of steps that are done, and the number that are planned.
  std::int64_t step = 0;
  std::int64_t steps = 0;
  /// The step's epoch, counted from 0. After a step that was not full, it is already the next
  /// epoch.
  std::int64_t epoch = 0;
  /// A request that is set on any rank holds for all. A stop finishes the run with a checkpoint,
  /// and with an evaluation of all the data unless it is `on_evaluate` that asks.
  bool should_stop = false;
  bool should_evaluate = false;
  bool should_save = false;
};

/// The methods are called on the training thread of every rank, with the same values. An exception
/// from any of them fails the run.
class WAYPOST_API Callback {
 public:
  virtual ~Callback() = default;

  /// Is called after the resume, and only if there is something left to do.
  virtual void on_train_begin(TrainingControl& /*control*/) {}
  /// `metrics` has the step's `loss`, `learning_rate` and `gradient_norm`.
  virtual void on_step_end(TrainingControl& /*control*/, const Metrics& /*metrics*/) {}
  /// Reading a step's metrics waits for the GPU. If no callback needs every step, `on_step_end` is
  /// called only at the steps that wait anyway, which include all that are logged.
  [[nodiscard]] virtual bool needs_every_step() const { return true; }
  virtual void on_evaluate(TrainingControl& /*control*/, const Metrics& /*metrics*/) {}
  /// Is called when the training has finished, but not after a preemption or a failure.
  virtual void on_train_end(TrainingControl& /*control*/) {}

  /// Returns any bytes. Each checkpoint keeps those of rank 0, and a resume passes them to
  /// `restore` on every rank.
  [[nodiscard]] virtual std::string state() const { return {}; }
  virtual void restore(const std::string& /*state*/) {}
};

}  // namespace waypost
