// Writes a checkpoint's files in the background, and `Checkpointer` decides when. On a CPU,
// training waits only while the tensors are copied. `Run::checkpoint` publishes the folder
// atomically, so a crash during a write leaves the earlier checkpoints as they were.
//
// Rank 0's folder has the model and the state. With sharding, each other rank has a folder too,
// with only its part of the optimizer's state.
#pragma once

#include <future>
#include <optional>
#include <thread>

#include <waypost/trainer.hpp>

#include "trainer/base/blocking_queue.hpp"
#include "trainer/loop/host_copy.hpp"
#include "trainer/loop/optimizer_files.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

/// Writes one checkpoint at a time, from a copy whose memory it reuses. One thread makes all calls,
/// in the order `copy`, `start` or `discard`, and `finish`.
class CheckpointWriter {
 public:
  /// Both arguments must outlive the writer.
  CheckpointWriter(Trainer& trainer, const SavedModel& model);
  /// Waits for a write that has been started.
  ~CheckpointWriter() { tasks_.close(); }

  /// Copies the tensors to CPU memory, and writes nothing yet. The last write must have been
  /// finished.
  void copy(const TrainingState& state, const OptimizerState& optimizer,
            std::optional<double> score);
  /// Call this before the weights or the optimizer's state next change.
  void before_update() const { copier_.order_before_update(); }
  /// Starts to write the copy, unless that has been started or discarded.
  void start();
  void discard() { copied_ = {}; }
  /// Whether a write has ended, so that `finish` would not wait.
  [[nodiscard]] bool has_outcome() const;
  /// Writes the copy, unless it was discarded, and waits for that. Throws `io` if it was not saved,
  /// and `invalid` if it was not worth saving, because a weight is not finite.
  void finish();

 private:
  void work();
  void write(const TrainingState& state, std::optional<double> score) const;

  Run* run_;
  const SavedModel* model_;
  const TrainingArguments* arguments_;
  World world_;
  HostCopier copier_;
  // The copies belong to the writer's thread from `start` until `finish` returns.
  Tensors weights_;
  OptimizerState optimizer_;
  /// The write of a copy that has been neither started nor discarded.
  std::packaged_task<void()> copied_;
  std::future<void> writing_;

  BlockingQueue<std::packaged_task<void()>> tasks_;
  std::jthread thread_;
};

}  // namespace waypost::trainer
