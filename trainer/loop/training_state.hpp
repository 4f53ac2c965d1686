#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/callback.hpp>

namespace waypost::trainer {

/// Where the next step's examples begin, in the order of its epoch.
struct DataPosition {
  std::int64_t epoch = 0;
  std::int64_t offset = 0;
};

/// Of the examples that an evaluation has been through.
struct EvaluationSums {
  std::int64_t examples = 0;
  double loss_sum = 0;
  double count = 0;
};

/// All that a checkpoint holds of a training besides its tensors.
struct TrainingState {
  [[nodiscard]] bool has_stopped_early() const { return is_stop_requested || is_out_of_patience; }
  [[nodiscard]] bool is_at_last_step() const { return has_stopped_early() || step >= steps; }
  [[nodiscard]] bool is_finished() const { return is_at_last_step() && !is_evaluation_pending; }

  /// How many are done, and how many are planned.
  std::int64_t step = 0;
  std::int64_t steps = 0;
  /// The arguments', or 0 for the one that did not count.
  std::int64_t requested_steps = 0;
  std::int64_t requested_epochs = 0;
  DataPosition position;
  double first_loss = 0;
  bool is_stop_requested = false;
  bool is_out_of_patience = false;

  /// This step's evaluation is due and not done, as when a signal came first.
  bool is_evaluation_pending = false;
  EvaluationSums evaluation_sums;
  /// The examples that the scores are of. 0 is all.
  std::int64_t sample = 0;
  /// Of the last evaluation.
  Metrics metrics;
  std::optional<std::int64_t> best_step;
  double best_score = 0;
  std::int64_t evaluations_since_best = 0;

  /// The names of the weights that the optimizer's state is for.
  std::vector<std::string> trained;
  /// By each one's class, and its number among those of that class.
  std::map<std::string, std::string> callbacks;
};

/// As text that keeps every bit, and NaN and the infinities.
std::string encode_metrics(const Metrics& metrics);
Metrics decode_metrics(const std::string& text);

void write_state(const TrainingState& state, const TrainingArguments& arguments,
                 const std::filesystem::path& checkpoint);

/// Throws `invalid`, naming the setting, if the arguments do not fit the checkpoint.
TrainingState read_state(const std::filesystem::path& checkpoint,
                         const TrainingArguments& arguments);

/// Gives `check` the last checkpoint of these options' key, if there is one, before a run starts:
/// a mistyped command must not leave a finished experiment as failed. Only a refusal is passed on.
void check_last_checkpoint(const Options& tracking,
                           const std::function<void(const std::filesystem::path&)>& check);

/// The `fixed_settings` of the newest readable checkpoint of these options' key, as a map. It is
/// exported for the recipes, which need them before they read the data.
WAYPOST_API std::optional<Value> last_fixed_settings(const Options& tracking);

/// The run's intact checkpoint with the best score, if any has one.
std::optional<Checkpoint> best_intact_checkpoint(const Run& run);
/// Throws `invalid`, naming the steps that there are.
Checkpoint intact_checkpoint_at(const Run& run, std::int64_t step);

}  // namespace waypost::trainer
