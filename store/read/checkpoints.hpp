// Which checkpoints an experiment has, which one each continued from, and which to resume from or
// send. A checkpoint is one folder for each rank that saved, called a shard, with a `checkpoint`
// event and a manifest (store/format/manifest.hpp). These functions change nothing.
// agent/run/checkpointing.cpp saves checkpoints, and store/gc/pruning.hpp says which may be
// deleted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::store {

/// One checkpoint, as the records and the files of this copy show it. It points into its
/// `Experiment`, which must outlive it.
struct StoredCheckpoint {
  struct Shard {
    CheckpointEvent record;
    Path path;
    const Attempt* attempt = nullptr;
    std::int64_t time_ms = 0;
    /// The number of the event's record.
    std::uint64_t number = 0;
  };

  std::int64_t step = 0;
  /// The shards that were recorded, by rank. There is at least one.
  std::vector<Shard> shards;
  /// The index, in the result of `list_checkpoints`, of the checkpoint that this one continued
  /// from: the one that its launch saved before it, or resumed from. It is always a lower index.
  std::optional<std::size_t> parent;
  /// Every rank that the checkpoint declares has recorded its shard, and has its manifest here.
  bool is_complete = false;
  /// A later launch rewound to an earlier step.
  bool is_set_aside = false;
  /// A run has pruned the checkpoint. While its files are here, that holds only if it
  /// `has_successor` and is not the best one here.
  bool is_pruned = false;
  /// It was `gc` that pruned it, which may also take the best and the last.
  bool was_pruned_by_gc = false;
  /// A sound checkpoint that continued from this one is here, with all of its files.
  bool has_successor = false;
  /// The checkpoint was saved after the loss or the score had diverged. See store/gc/pruning.hpp.
  bool is_diverged = false;
  /// A bundle came without the checkpoint's files.
  bool is_left_out = false;
  /// The files that a bundle left out for the secrets or names in them.
  std::vector<Path> files_left_out;

  /// Whether the checkpoint counts. Only `verify_checkpoint` shows that its files are intact.
  [[nodiscard]] bool is_usable() const { return is_complete && !is_set_aside && !is_pruned; }
  /// Whether `gc` has deleted it although no later one is here, so that a resume misses it.
  [[nodiscard]] bool is_freed() const { return was_pruned_by_gc && !has_successor && !is_complete; }
  /// The lowest rank's event, whose score and folder stand for the whole checkpoint.
  [[nodiscard]] const CheckpointEvent& first() const { return shards.front().record; }
  [[nodiscard]] const Attempt& attempt() const { return *shards.front().attempt; }
  [[nodiscard]] std::uint64_t bytes() const;
};

/// Returns all checkpoints that were ever recorded, by launch and then in the order of saving. It
/// checks which files are present, and reads none of them.
std::vector<StoredCheckpoint> list_checkpoints(const Experiment& experiment);

/// Returns a message if a checkpoint that should count lacks a folder or a manifest, as in a copy
/// that is incomplete.
std::optional<std::string> describe_absence(const StoredCheckpoint& checkpoint);

/// Checks every file of a shard against its hash. Throws `damaged`, or `io` if the disk fails.
void verify_shard(const StoredCheckpoint::Shard& shard);
/// Does what `verify_shard` does, perhaps by trusting another process that has done it.
using ShardCheck = std::function<void(const StoredCheckpoint::Shard&)>;

/// Checks that all shards are here, and each one's files. Throws as `verify_shard` does.
void verify_checkpoint(const StoredCheckpoint& checkpoint, const ShardCheck& check = verify_shard);

/// Returns the newest checkpoint at or before `step` whose hashes match, or nothing if none was
/// ever completed. Training never gets an evaluator's, and a superseded launch's come last. `warn`
/// is called for each that is passed over. Throws `damaged` if checkpoints once counted and none is
/// intact, since training would then start over by mistake.
std::optional<StoredCheckpoint> intact_checkpoint_up_to(
    const Experiment& experiment, std::int64_t step,
    const std::function<void(std::string_view)>& warn, Role role = Role::training,
    const ShardCheck& check = verify_shard);

/// Returns the checkpoint with the best score, which is the earliest in a tie, or none if none has
/// a score. If the scores' direction is not known, it returns both the lowest and the highest.
std::vector<const StoredCheckpoint*> best_scored(
    const std::vector<const StoredCheckpoint*>& checkpoints);

/// Applies `best_scored` to the usable checkpoints that training saved in the default view.
std::vector<const StoredCheckpoint*> best_checkpoints(
    const std::vector<StoredCheckpoint>& checkpoints);

/// Returns the one best checkpoint, or null if none has a score. Throws `invalid` if the scores'
/// direction is not known, and `not_found` if `gc` has freed a better one than those that are here.
const StoredCheckpoint* the_best_checkpoint(const std::vector<StoredCheckpoint>& checkpoints);

/// Which checkpoints an upload or a bundle takes.
enum class CheckpointChoice : std::uint8_t { none, last, best, best_and_last, all };

/// Returns the chosen ones among the usable checkpoints, oldest first. Where none has a score, the
/// best is the last. If the last has diverged, the last sound one comes with it. Only `all`
/// includes those of a superseded launch, or an evaluator's beside those of training.
std::vector<StoredCheckpoint> chosen_checkpoints(const Experiment& experiment,
                                                 CheckpointChoice choice);

/// Returns `checkpoint` with the intact folders added, as shards, that other ranks of its launch
/// saved for the same step without declaring shards. Each rank then resumes from what it saved
/// itself.
StoredCheckpoint with_copies_of_other_ranks(StoredCheckpoint checkpoint,
                                            const Experiment& experiment, const ShardCheck& check);

}  // namespace waypost::store
