// The part of a checkpoint that is not tensors, how it is stored in `waypost_state.json`, and how a
// training finds its checkpoints in the store. Nothing here needs LibTorch.
//
// To add a field, add it to `TrainingState` and to `for_each_plain_field` in training_state.cpp.
// Checkpoints of earlier releases lack it and must still open, so give it a default in
// `read_state`. The stored names never change, even where a field is called something else.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/callback.hpp>

namespace waypost::trainer {

/// Where the next step's examples begin. `offset` counts examples in the epoch's shuffled order.
struct DataPosition {
  std::int64_t epoch = 0;
  std::int64_t offset = 0;
};

/// The totals, over all ranks, of the examples that an evaluation has covered so far.
struct EvaluationSums {
  std::int64_t examples = 0;
  double loss_sum = 0;
  double count = 0;
};

/// All that a checkpoint holds of a training besides its tensors. Every rank has the same values,
/// except that only rank 0 refreshes `callbacks`.
struct TrainingState {
  [[nodiscard]] bool has_stopped_early() const { return is_stop_requested || is_out_of_patience; }
  [[nodiscard]] bool is_at_last_step() const { return has_stopped_early() || step >= steps; }
  [[nodiscard]] bool is_finished() const { return is_at_last_step() && !is_evaluation_pending; }

  /// Whether something that happens `every` so many steps is due. With 0 it never is.
  [[nodiscard]] bool is_at_multiple_of(std::int64_t every) const {
    return every > 0 && step % every == 0;
  }

  /// The number of steps that are done, and the number that are planned.
  std::int64_t step = 0;
  std::int64_t steps = 0;
  /// The `steps` and `epochs` of the arguments, with 0 for the one that did not count. A resume
  /// compares them with its own, to see whether the user asks for more.
  std::int64_t requested_steps = 0;
  std::int64_t requested_epochs = 0;
  DataPosition position;
  /// The loss of step 1, against which `DivergenceDetector` judges later ones.
  double first_loss = 0;
  /// Whether a callback has asked the training to stop.
  bool is_stop_requested = false;
  bool is_out_of_patience = false;

  /// Whether this step's evaluation is due and not yet done, as when a stop signal came first.
  bool is_evaluation_pending = false;
  /// How far the pending evaluation had got when it was interrupted.
  EvaluationSums evaluation_sums;
  /// The number of examples that scores are computed on. 0 means all.
  std::int64_t sample = 0;
  /// The metrics of the last evaluation.
  Metrics metrics;
  std::optional<std::int64_t> best_step;
  double best_score = 0;
  std::int64_t evaluations_since_best = 0;

  /// The sorted names of the weights that are not frozen, which the optimizer's state belongs to.
  std::vector<std::string> trained;
  /// Each callback's state, by the callback's class and its number among those of that class.
  std::map<std::string, std::string> callbacks;
};

/// Encodes metrics as text that keeps every digit, and also NaN and the infinities.
std::string encode_metrics(const Metrics& metrics);
Metrics decode_metrics(const std::string& text);

/// Writes and syncs the state's file, along with the settings that a resume may not change.
void write_state(const TrainingState& state, const TrainingArguments& arguments,
                 const std::filesystem::path& checkpoint);

/// Throws `invalid`, saying that the checkpoint "was trained with" `what`, and how to proceed.
[[noreturn]] void refuse_change(const std::string& what);

/// Throws `invalid`, naming the setting, if the arguments do not fit the checkpoint.
WAYPOST_API TrainingState read_state(const std::filesystem::path& checkpoint,
                                     const TrainingArguments& arguments);

/// Calls `check` with the folder of the last checkpoint that a run with these options would
/// continue from, if there is one. It starts no run. If `check` throws `invalid` or `newer_format`
/// for an intact checkpoint, that error is passed on. Other errors are left for the resume to meet.
WAYPOST_API void check_last_checkpoint(
    const Options& tracking, const std::function<void(const std::filesystem::path&)>& check);

/// Returns the `fixed_settings` of the newest readable checkpoint of the experiment that these
/// options would continue. It is exported for the recipes, which need them before they read data.
WAYPOST_API std::optional<Value> last_fixed_settings(const Options& tracking);

/// Returns the run's intact checkpoint with the best score, or nothing if none has a score.
std::optional<Checkpoint> best_intact_checkpoint(const Run& run);
/// Throws `invalid`, listing the steps that have checkpoints, unless `step` has an intact one.
Checkpoint intact_checkpoint_at(const Run& run, std::int64_t step);

}  // namespace waypost::trainer
