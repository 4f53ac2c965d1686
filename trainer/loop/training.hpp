#pragma once

#include <memory>
#include <optional>
#include <span>

#include <waypost/trainer.hpp>

#include "trainer/loop/checkpoint_writer.hpp"
#include "trainer/loop/gradient_all_reduce.hpp"
#include "trainer/loop/loader.hpp"
#include "trainer/loop/optimizer_driver.hpp"
#include "trainer/loop/progress.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

struct TrainingInputs {
  Dataset* training = nullptr;
  Dataset* validation = nullptr;
  std::span<const std::shared_ptr<Callback>> callbacks;
  const MetricsFunction* metrics_function = nullptr;
};

/// One call of `Trainer::train`. Every rank has the same state and takes the same decisions from
/// it; only rank 0 logs, speaks and saves.
class Training {
 public:
  /// Throws `invalid` for data or a checkpoint that the arguments do not fit. Nothing is stored
  /// yet.
  Training(Trainer& trainer, const TrainingInputs& inputs);

  TrainingResult run();
  /// After `run` has thrown: lets the last good checkpoint be written out.
  void wind_up_after_failure();

 private:
  void resume();
  [[nodiscard]] TrainingState state_if_it_fits(const std::filesystem::path& checkpoint) const;
  void plan_steps();
  void log_setup();
  bool loop();

  void take_step();
  void add_up_gradients(const StepBatches& load, double& loss_sum, double& count);
  void evaluate();
  std::optional<Metrics> measure(std::int64_t sample);
  [[noreturn]] void refuse_divergence(const char* what) const;
  void log(const std::string& prefix, const Metrics& metrics);
  /// Also where the ranks agree on whether a signal has come.
  void tell_callbacks(const std::function<void(Callback&, TrainingControl&)>& call);

  [[nodiscard]] bool is_exploded(double loss) const;
  void watch_for_explosion(double loss);
  [[nodiscard]] bool has_sound_evaluation() const;
  /// These three are collective. The first may run the model on the last step's batches.
  bool are_weights_sound();
  void require_sound_weights();
  /// Writes or drops the checkpoint that was waiting for the next step's loss, if there is one.
  void settle_held_checkpoint(double next_loss);

  /// Copies the state. With `is_held`, it is not written before `settle_held_checkpoint`.
  void begin_checkpoint(bool is_held);
  void finish_checkpoint(bool is_vital);
  void load_best_checkpoint();
  [[nodiscard]] bool is_rank_0() const { return world_.rank() == 0; }

  Trainer* trainer_;
  const TrainingArguments* arguments_;
  World world_;
  TrainingInputs inputs_;
  LoadingPlan plan_;
  std::optional<std::int64_t> validation_size_;
  SavedModel saved_model_;
  std::vector<std::string> trained_;

  TrainingState state_;
  /// That of this step's evaluation, if it had one.
  std::optional<double> score_;
  bool is_checkpoint_due_ = false;
  bool is_checkpoint_held_ = false;
  bool has_loss_exploded_ = false;
  /// A moving average of the steps before an explosion, which ends when the loss is back at this.
  std::optional<double> usual_loss_;
  std::vector<Tensors> last_batches_;
  bool has_signal_come_ = false;

  std::optional<OptimizerDriver> updater_;
  std::optional<Progress> progress_;
  std::optional<Loader> loader_;
  std::optional<GradientAllReduce> gradient_sum_;
  std::optional<CheckpointWriter> writer_;
};

}  // namespace waypost::trainer
