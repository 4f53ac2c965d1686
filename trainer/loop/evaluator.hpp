// Decides when a training is evaluated, which evaluation is the best, and when to stop early for
// want of progress. The pass over the data is in evaluation.hpp, which `Trainer::evaluate` and
// `Trainer::predict` use too.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include <waypost/trainer.hpp>

#include "trainer/distributed/collectives.hpp"
#include "trainer/loop/progress.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

/// What one call of `Trainer::train` works on. All of it must outlive that call.
struct TrainingInputs {
  Dataset* training = nullptr;
  /// Null if there is nothing to evaluate on.
  Dataset* validation = nullptr;
  std::span<const std::shared_ptr<Callback>> callbacks;
  /// Never null, though the function may be empty.
  const MetricsFunction* metrics_function = nullptr;
  Collectives* collectives = nullptr;
};

/// The value of `eval.best_metric` in one evaluation, and whether it is the best so far.
struct Score {
  double value = 0;
  bool is_best = false;
};

/// Its decisions must survive a resume, so it keeps them in the evaluation fields of the state.
class Evaluator {
 public:
  /// Throws `invalid` if the validation data is empty, or is missing though the arguments need it.
  /// The trainer, the state and the progress must outlive the evaluator.
  Evaluator(Trainer& trainer, const TrainingInputs& inputs, TrainingState& state,
            Progress& progress);

  /// Makes an evaluation due if the step that was just counted is the last, or is on the schedule.
  void after_step();
  /// Makes an evaluation due, unless there is no validation data.
  void request() { state_->is_evaluation_pending = inputs_.validation != nullptr; }
  [[nodiscard]] bool is_due() const { return state_->is_evaluation_pending; }
  void mark_done() { state_->is_evaluation_pending = false; }

  /// Collective. Evaluates the model, logs the metrics and leaves them in the state. Returns
  /// nothing if a stop signal interrupted it. If the evaluation fails or lacks the best metric,
  /// every rank calls `on_failure` and throws. A loss that is not finite throws without that call.
  std::optional<Score> evaluate(bool may_be_best, const std::function<void()>& on_failure);

 private:
  /// Returns the metrics of `sample` examples, or of all examples if `sample` is 0.
  std::optional<Metrics> measure(std::int64_t sample, const std::function<void()>& on_failure);

  Trainer* trainer_;
  TrainingInputs inputs_;
  TrainingState* state_;
  Progress* progress_;
  std::optional<std::int64_t> size_;
};

}  // namespace waypost::trainer
