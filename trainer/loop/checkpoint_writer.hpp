#pragma once

#include <condition_variable>
#include <filesystem>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include <waypost/trainer.hpp>

#include "trainer/loop/optimizer_driver.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

/// Writes checkpoints in the background, one at a time, from a copy whose memory it reuses.
class CheckpointWriter {
 public:
  /// All must outlive it.
  CheckpointWriter(Run& run, const SavedModel& model, const TrainingArguments& arguments);

  /// Copies the tensors, and writes nothing yet. `finish` must have been called since the last.
  void copy(const TrainingState& state, const OptimizerState& optimizer,
            std::optional<double> score);
  /// Starts to write the copy, unless that has been started or discarded.
  void start();
  void discard() { copied_ = {}; }
  [[nodiscard]] bool has_outcome() const;
  /// Writes the copy, unless it was discarded, and waits for that. Throws `io` if it was not saved,
  /// and `invalid` if it was not worth saving, because a weight is not finite.
  void finish();

 private:
  void work(const std::stop_token& stop);
  void write(const TrainingState& state, std::optional<double> score) const;

  Run* run_;
  const SavedModel* model_;
  const TrainingArguments* arguments_;
  Tensors weights_;
  OptimizerState optimizer_;
  std::packaged_task<void()> copied_;
  std::future<void> writing_;

  std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::packaged_task<void()> task_;
  std::jthread thread_;
};

/// Throws `invalid`, with its name, if one of these that the model trains is not finite.
void require_finite(const SavedModel& model, const Tensors& weights, std::int64_t step);

/// Both throw `invalid` unless the checkpoint has exactly the model's tensors.
void require_same_tensors(const SavedModel& model, const std::filesystem::path& checkpoint);
void load_weights(const SavedModel& model, const std::filesystem::path& checkpoint);

}  // namespace waypost::trainer
