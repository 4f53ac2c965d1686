// The one rule for deleting a checkpoint: only when a sound, later one that continued from it is
// here, and never when it is or may be the best, is damaged, or is absent. A checkpoint is sound if
// its files are intact and it was saved before training diverged.
//
// These functions only decide. A run deletes after each save, in agent/run/checkpointing.cpp, and
// maintenance.hpp finishes what a killed run left. Both pass the result of `list_checkpoints`.
#pragma once

#include <string>
#include <vector>

#include "store/read/checkpoints.hpp"

namespace waypost::store {

/// Returns the folders that the launch of `saver` may prune, after it has saved a sound checkpoint.
/// Each has a chain of at least `kept` sound successors, which ends in one that this launch saved.
/// `kept` must be at least 1.
std::vector<std::string> folders_to_prune(const std::vector<StoredCheckpoint>& checkpoints,
                                          const Attempt& saver, std::size_t kept);

/// Whether the files of the pruned checkpoint at `index` may be removed. Such files are left by a
/// kill, or come with a merge. This reads a successor in full, since the copy that recorded the
/// prune may have had successors that this copy lacks.
bool may_remove_pruned(const std::vector<StoredCheckpoint>& checkpoints, std::size_t index);

/// Returns the name of a loss that has diverged in this attempt, or an empty string. A loss has
/// diverged if it was once finite, and its last value is not, or is over a million times its
/// lowest. Where a run logs a main loss, such as `train/loss`, only that one counts.
std::string diverged_loss(const Experiment& experiment, const Attempt& attempt);

}  // namespace waypost::store
