#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/experiment.hpp"

// Which checkpoints an experiment has, which to resume from, and which to let go.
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
  bool higher_is_better = false;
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
  /// Every rank that it declares has committed.
  bool is_complete = false;
  bool is_set_aside = false;
  bool is_pruned = false;
  /// A bundle came without its files.
  bool is_left_out = false;

  [[nodiscard]] bool is_usable() const { return is_complete && !is_set_aside && !is_pruned; }
  [[nodiscard]] const ShardRecord& first() const { return shards.front().record; }
  [[nodiscard]] std::uint64_t bytes() const;
};

/// All that were ever recorded, oldest first: by launch, then by step.
std::vector<StoredCheckpoint> list_checkpoints(const Experiment& experiment);

/// A sentence if a checkpoint that should count has lost a folder, as in a copy that is not whole.
std::optional<std::string> describe_absence(const StoredCheckpoint& checkpoint);

/// Reads every file of every shard. Throws `damaged`, or `io` if that cannot be decided.
void verify_checkpoint(const StoredCheckpoint& checkpoint);

/// The newest that training saved at or before that step, and whose hashes match. `warn` is told of
/// each that is passed over for its damage.
std::optional<StoredCheckpoint> intact_checkpoint_up_to(
    const Experiment& experiment, std::int64_t step,
    const std::function<void(std::string_view)>& warn);

/// Of the usable ones that training saved with a score, the best. Null if there is none.
const StoredCheckpoint* best_checkpoint(const std::vector<StoredCheckpoint>& checkpoints);

enum class CheckpointChoice : std::uint8_t { none, last, best, all };

/// Of the usable ones. Where none has a score, the best is the last.
std::vector<StoredCheckpoint> chosen_checkpoints(const Experiment& experiment,
                                                 CheckpointChoice choice);

/// The folders to prune so that the last `keep_last` and the best remain.
std::vector<std::string> folders_to_prune(const std::vector<StoredCheckpoint>& checkpoints,
                                          std::size_t keep_last);

}  // namespace waypost::store
