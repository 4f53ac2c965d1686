// Decides when a training saves a checkpoint, and restores one when it resumes. The files are
// written by `CheckpointWriter`, on rank 0, and with sharding on every rank.
//
// An exploded model must never be saved over a sound one. A step's loss is that of the weights
// before its update, so it says nothing about the weights that a checkpoint of that step holds.
// Those weights are judged by the step's evaluation if it had one. Otherwise the checkpoint is
// copied and held in memory until the next step's loss is known. The last checkpoint has no next
// step, so its weights get a forward pass of their own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/loop/checkpoint_writer.hpp"
#include "trainer/loop/divergence.hpp"
#include "trainer/loop/evaluator.hpp"
#include "trainer/loop/optimizer_driver.hpp"

namespace waypost::trainer {

/// Every rank has one, and all of them take the same decisions. A method that is marked collective
/// must be called on all ranks, outside `World::together`.
class Checkpointer {
 public:
  /// Asks the model which tensors it saves. All arguments but `inputs` must outlive this object.
  Checkpointer(Trainer& trainer, const TrainingInputs& inputs, TrainingState& state,
               Progress& progress, const DivergenceDetector& divergence);

  /// Throws `invalid` if the experiment's last checkpoint does not fit the model or the arguments.
  /// It needs no run, so a mistyped command is refused before it can mark an experiment as failed.
  void require_resumable() const;
  /// Collective. Starts the writer, and rewinds the run to the checkpoint that it continues from.
  /// Returns that checkpoint's folders by rank, or none if the training starts afresh.
  std::vector<std::filesystem::path> open();
  /// Loads the state, the weights and the callbacks' states. The caller loads the optimizer.
  void restore(const std::filesystem::path& checkpoint);

  /// Takes this rank's batches of the step that was just counted, to test the weights with.
  void after_step(std::vector<Tensors> batches);
  void after_evaluation(Score score);
  void request() { is_requested_ = true; }
  [[nodiscard]] bool is_requested() const { return is_requested_; }
  /// A checkpoint that is requested during a divergence becomes due once the loss has recovered.
  [[nodiscard]] bool is_due() const { return is_requested_ && !divergence_->has_diverged(); }

  /// Collective. Copies the state, and writes it in the background or holds it for `before_update`.
  void save(const OptimizerDriver& optimizer) { begin(optimizer, !has_sound_evaluation()); }
  /// Collective, and for each step before its update. It writes a checkpoint that was held, or
  /// drops it and requests another. Only for that does it call `read_loss`, for this step's loss.
  void before_update(const std::function<double()>& read_loss);
  /// Collective. Starts to write a checkpoint at once, unless the weights have exploded.
  void save_if_sound(const OptimizerDriver& optimizer);
  /// Collective. Saves, and waits until the checkpoint is durable. Throws `invalid` if the weights
  /// have exploded, and `io` if the checkpoint could not be written.
  void save_last(const OptimizerDriver& optimizer);

  /// Reports the outcome of a background write that has ended. A failed write is only a warning,
  /// but weights that are not finite throw `invalid`. Call it inside `World::together`.
  void poll();
  /// Completes the checkpoint that is held or being written. Any failure is only a warning.
  void finish_after_failure();

  /// Collective. Gives the model the weights of the best checkpoint that is still intact.
  void load_best();

 private:
  [[nodiscard]] TrainingState read_fitting_state(const std::filesystem::path& checkpoint) const;
  void begin(const OptimizerDriver& optimizer, bool is_held);
  void wait_for_writer();
  void warn(const Error& error) const;
  [[nodiscard]] bool has_sound_evaluation() const;
  /// Collective. It may run the model on the last step's batches.
  bool are_weights_sound();

  Trainer* trainer_;
  /// Each callback, by the name under which a checkpoint keeps its state.
  std::map<std::string, Callback*> callbacks_;
  TrainingState* state_;
  Progress* progress_;
  const DivergenceDetector* divergence_;
  SavedModel model_;

  bool is_requested_ = false;
  bool is_held_ = false;
  /// The score of the current step's evaluation, if it had one.
  std::optional<double> score_;
  std::vector<Tensors> last_batches_;
  /// Only a rank that saves has a writer. It is declared last, because its thread reads `model_`.
  std::optional<CheckpointWriter> writer_;
};

}  // namespace waypost::trainer
