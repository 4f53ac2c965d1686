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
struct DataPlace {
  std::int64_t epoch = 0;
  std::int64_t offset = 0;
};

/// All that a checkpoint holds of a training besides its tensors.
struct TrainingState {
  [[nodiscard]] bool is_at_last_step() const { return is_stopping || step >= steps; }
  [[nodiscard]] bool is_finished() const { return is_at_last_step() && !owes_evaluation; }

  /// How many are done, and how many are planned.
  std::int64_t step = 0;
  std::int64_t steps = 0;
  DataPlace place;
  /// This step's evaluation is due and not done, as when a signal came first.
  bool owes_evaluation = false;
  /// Early, for want of progress or because a callback said so.
  bool is_stopping = false;
  /// Of the last evaluation.
  Metrics metrics;
  std::optional<std::int64_t> best_step;
  double best_score = 0;
  std::int64_t evaluations_since_best = 0;
  std::vector<std::string> callbacks;
};

void write_state(const TrainingState& state, const TrainingArguments& arguments,
                 const std::filesystem::path& checkpoint);

/// Throws `invalid`, naming the setting, if the arguments do not fit the checkpoint.
TrainingState read_state(const std::filesystem::path& checkpoint,
                         const TrainingArguments& arguments);

/// Gives `check` the last checkpoint of these options' key, if there is one, before a run starts:
/// a mistyped command must not leave a finished experiment as failed. Only a refusal is passed on.
void check_last_checkpoint(const Options& tracking,
                           const std::function<void(const std::filesystem::path&)>& check);

/// The folder of the run's checkpoint with the best score, verified. Empty if none has a score.
std::filesystem::path best_checkpoint_of(const Run& run);

}  // namespace waypost::trainer
