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

/// Where training stands, and what a callback can ask of it.
struct TrainingControl {
  Run* run = nullptr;
  torch::optim::Optimizer* optimizer = nullptr;
  /// How many are done, and how many are planned.
  std::int64_t step = 0;
  std::int64_t steps = 0;
  /// That of the step, or of the next one if this one was not full. It counts from 0.
  std::int64_t epoch = 0;
  /// Set on any rank, these hold for all. A stop finishes the run, with a checkpoint and
  /// an evaluation of all the data, unless it is `on_evaluate` that asks.
  bool should_stop = false;
  bool should_evaluate = false;
  bool should_save = false;
};

/// Called on every rank, with the same values. What it throws fails the run.
class WAYPOST_API Callback {
 public:
  virtual ~Callback() = default;

  /// After the resume, and only if there is something left to do.
  virtual void on_train_begin(TrainingControl& /*control*/) {}
  /// With the step's `loss`, `learning_rate` and `gradient_norm`.
  virtual void on_step_end(TrainingControl& /*control*/, const Metrics& /*metrics*/) {}
  virtual void on_evaluate(TrainingControl& /*control*/, const Metrics& /*metrics*/) {}
  /// Not after a preemption or a failure.
  virtual void on_train_end(TrainingControl& /*control*/) {}

  /// Bytes that each checkpoint keeps from rank 0, and that a resume gives back on every rank.
  [[nodiscard]] virtual std::string state() const { return {}; }
  virtual void restore(const std::string& /*state*/) {}
};

}  // namespace waypost
