// The work of `waypost gc` and `waypost doctor`: recovering after crashes, compacting, deleting and
// verifying. Each `plan_` function changes nothing and returns tasks, so a dry run prints exactly
// what a real run does. To add a kind of clean-up, return another `GcTask` from one of them.
//
// Only proof deletes: unless the user forces it, no task touches the files of an attempt that may
// still write. pruning.hpp has the rule for checkpoints.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/base/hash.hpp"
#include "store/index/store.hpp"
#include "store/read/checkpoints.hpp"

namespace waypost::store {

/// One step of clean-up. It holds copies of what it needs, and may outlive the experiment.
struct GcTask {
  /// What the task does, such as "seal 000001-t0-9f2c41d07ab3.0001.journal".
  std::string description;
  /// Throws `Error` if it fails, and has then lost nothing.
  std::function<void()> run;
};

/// Plans to seal the journals of terminated attempts, of all ranks or of one.
std::vector<GcTask> plan_seals(const Experiment& experiment, std::optional<int> rank = {});

/// Plans those seals for all ranks, and to remove terminated attempts' temporary files and
/// unfinished checkpoints, and the checkpoints that a prune did not get to.
std::vector<GcTask> plan_recovery(const Experiment& experiment);

/// Plans to merge the small databases of terminated attempts.
std::vector<GcTask> plan_compaction(const Experiment& experiment);

/// Plans to remove what interrupted claims and deletions left in the store's own folder, and the
/// folders in `joins/` that are more than 60 days old.
std::vector<GcTask> plan_store_cleanup(const Store& store);

/// Plans to delete the whole experiment. Throws `invalid` unless every attempt has terminated or,
/// with `trust_silence`, has been silent for long enough to count as dead.
GcTask plan_deletion(const Experiment& experiment, bool trust_silence);

/// Returns the checkpoints that are here, other than the chosen ones. There are none if `choice`
/// asks for some and finds none. Throws `damaged` if there are some, and a chosen one is not
/// intact.
std::vector<StoredCheckpoint> surplus_checkpoints(const Experiment& experiment,
                                                  CheckpointChoice choice);

/// Plans to delete these checkpoints and large logged files, of which there must be at least one,
/// and to record that they are pruned. Throws as `plan_deletion` does.
GcTask plan_pruning(const Experiment& experiment, const std::vector<StoredCheckpoint>& checkpoints,
                    const std::vector<FileDigest>& files, bool trust_silence);

/// Checks every byte of the experiment against its checksum, and returns a message for each
/// problem.
std::vector<std::string> verify_experiment(Experiment& experiment);

}  // namespace waypost::store
