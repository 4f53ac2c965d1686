#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

// Which checkpoints an experiment has, which one each continued from, and which to resume from.
// store/gc/pruning.hpp says which may be deleted.
namespace waypost::store {

/// The body of a `checkpoint` event: one rank's folder.
struct ShardRecord {
  /// Its name in `checkpoints/`.
  std::string folder;
  std::int64_t step = 0;
  /// How many ranks write a folder for this step.
  int shard_count = 1;
  std::string manifest_hash;
  std::uint64_t bytes = 0;
  std::optional<double> score;
  /// Empty if the program did not say, and then the lowest and the highest score may be the best.
  std::optional<bool> higher_is_better;
};

Json encode_shard(const ShardRecord& shard);

struct StoredCheckpoint {
  struct Shard {
    ShardRecord record;
    Path path;
    const Attempt* attempt = nullptr;
    std::int64_t time_ms = 0;
  };

  std::int64_t step = 0;
  /// By rank.
  std::vector<Shard> shards;
  /// The place in the list of `list_checkpoints` of the one that it continued from. That is the
  /// one that its launch saved before it, or resumed from. It is always an earlier place.
  std::optional<std::size_t> parent;
  /// Every rank that it declares has committed, and has its manifest here.
  bool is_complete = false;
  /// A later launch rewound to before it.
  bool is_set_aside = false;
  /// A run has pruned it. While its files are here, that holds only if it `has_successor` and is
  /// not the best one here.
  bool is_pruned = false;
  /// A sound one that continued from it is here, with all of its files.
  bool has_successor = false;
  /// It was saved while the loss or its score was not sound. See store/gc/pruning.hpp.
  bool is_diverged = false;
  /// A bundle came without its files.
  bool is_left_out = false;
  /// A bundle came without these of its files, for the secrets or names in them.
  std::vector<Path> files_left_out;

  [[nodiscard]] bool is_usable() const { return is_complete && !is_set_aside && !is_pruned; }
  [[nodiscard]] const ShardRecord& first() const { return shards.front().record; }
  [[nodiscard]] const Attempt& attempt() const { return *shards.front().attempt; }
  [[nodiscard]] std::uint64_t bytes() const;
};

/// All that were ever recorded, oldest first: by launch, then in the order of saving.
std::vector<StoredCheckpoint> list_checkpoints(const Experiment& experiment);

/// A sentence if a checkpoint that should count has lost a folder, as in a copy that is not whole.
std::optional<std::string> describe_absence(const StoredCheckpoint& checkpoint);

/// Reads every file of every shard. Throws `damaged`, or `io` if that cannot be decided.
void verify_checkpoint(const StoredCheckpoint& checkpoint);

/// The newest at or before that step whose hashes match, for a reader of this role: training never
/// gets an evaluator's. `warn` is told of each that is passed over. Throws `damaged` if checkpoints
/// once counted and none is intact, since training would then start over by mistake.
std::optional<StoredCheckpoint> intact_checkpoint_up_to(
    const Experiment& experiment, std::int64_t step,
    const std::function<void(std::string_view)>& warn, Role role = Role::training);

/// Those of `checkpoints` that have the best score. There are two, the lowest and then the highest,
/// if the scores' direction is not known.
std::vector<const StoredCheckpoint*> best_scored(
    const std::vector<const StoredCheckpoint*>& checkpoints);

/// The same among the usable ones that training saved in the default view.
std::vector<const StoredCheckpoint*> best_checkpoints(
    const std::vector<StoredCheckpoint>& checkpoints);

/// The first of those, or null, for a caller whose scores have a direction.
const StoredCheckpoint* best_checkpoint(const std::vector<StoredCheckpoint>& checkpoints);

enum class CheckpointChoice : std::uint8_t { none, last, best, best_and_last, all };

/// Of the usable ones, oldest first. Where none has a score, the best is the last. The last is
/// training's, and after it has diverged the last sound one comes along. Only `all` has those of a
/// superseded launch.
std::vector<StoredCheckpoint> chosen_checkpoints(const Experiment& experiment,
                                                 CheckpointChoice choice);

}  // namespace waypost::store
