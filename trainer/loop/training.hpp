// The training loop: take a step, evaluate if that is due, save if that is due. `Training` takes
// the steps and calls the callbacks. `Evaluator`, `Checkpointer` and `DivergenceDetector` each own
// one of the other decisions, and all of them share the `TrainingState` that a checkpoint stores.
//
// Any change here must keep three rules:
// - Every rank makes the same collective calls in the same order. So a decision may depend only on
//   values that all ranks share, and whatever can fail on one rank runs inside `World::together`.
// - A resumed run equals an unbroken one bit for bit. So whatever affects the weights is either
//   saved in a checkpoint, or a function of the seed and the step.
// - A step does not wait for a GPU. Its numbers stay on the device until `read_results`.
#pragma once

#include <optional>

#include <waypost/trainer.hpp>

#include "trainer/distributed/gradient_reducer.hpp"
#include "trainer/loop/checkpointer.hpp"
#include "trainer/loop/divergence.hpp"
#include "trainer/loop/evaluator.hpp"
#include "trainer/loop/loader.hpp"
#include "trainer/loop/step_results.hpp"

namespace waypost::trainer {

/// One call of `Trainer::train`, on one rank. Only rank 0 logs and prints.
class Training {
 public:
  /// Throws `invalid` if the data or the experiment's last checkpoint does not fit the arguments.
  /// It stores nothing, and makes no collective call. The trainer must outlive this object.
  Training(Trainer& trainer, const TrainingInputs& inputs);

  /// Collective. Resumes, and trains until the plan is finished or a stop signal arrives.
  TrainingResult run();
  /// Waits for a checkpoint that is still being written, and reports the totals. Call it after
  /// `run` has thrown. It makes no collective call.
  void finish_after_failure();

 private:
  void resume();
  /// Fits the resumed state to the present arguments, which may ask for more steps or fewer.
  void plan_steps();
  void make_optimizer();
  void log_setup();
  void loop();

  void take_step();
  /// Runs the forward and backward pass of each batch, and keeps its loss in `result`. Returns this
  /// rank's count.
  double accumulate_gradients(const std::vector<Tensors>& batches, StepResult& result);
  /// Collective. Applies the summed gradients, and completes `result`.
  void update_weights(StepResult& result);
  [[nodiscard]] bool is_logged_step() const;
  /// Whether something depends on the numbers of the step that was just taken.
  [[nodiscard]] bool needs_results() const;
  /// Collective. Reads and checks the unread steps, and returns the metrics of the last. Throws
  /// `invalid` if a loss or a gradient is not finite.
  Metrics read_results();
  void evaluate();
  /// Collective. Calls `call` for each callback, and then applies on all ranks whatever a callback
  /// asked for on any of them. The ranks also agree here on whether a stop signal has arrived.
  void call_callbacks(const std::function<void(Callback&, TrainingControl&)>& call);

  Trainer* trainer_;
  const TrainingArguments* arguments_;
  World world_;
  TrainingInputs inputs_;
  LoadingPlan plan_;
  TrainingState state_;
  /// Whether a stop signal has reached any rank. It changes on all ranks at once.
  bool is_preempted_ = false;
  /// Whether a callback on any rank needs the metrics of every step.
  bool reads_every_step_ = false;
  std::vector<StepResult> unread_;
  double last_read_loss_ = 0;

  Progress progress_;
  DivergenceDetector divergence_{state_};
  Evaluator evaluator_;
  Checkpointer checkpointer_;
  // The members below stay empty if the checkpoint that was resumed had already finished.
  std::optional<OptimizerDriver> optimizer_;
  std::optional<Loader> loader_;
  std::optional<GradientReducer> reducer_;
};

}  // namespace waypost::trainer
