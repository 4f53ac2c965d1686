#pragma once

#include <string>
#include <vector>

#include "store/read/checkpoints.hpp"

// The one rule for deleting a checkpoint: only when a sound, later one that continued from it is
// here, and never when it is or may be the best, is damaged, or is absent.
namespace waypost::store {

/// The folders that the launch of `saver` may prune, now that it has saved a sound checkpoint. Each
/// has a chain of at least `kept` successors, which ends in one that this launch saved.
std::vector<std::string> folders_to_prune(const std::vector<StoredCheckpoint>& checkpoints,
                                          const Attempt& saver, std::size_t kept);

/// Whether the files of a pruned checkpoint may go, which were left by a kill or came with a merge.
/// It reads a successor in full, since the copy that recorded the prune may have had others.
bool may_remove_pruned(const std::vector<StoredCheckpoint>& checkpoints, std::size_t index);

/// The name of a loss of this attempt that was once a number, and last was none or a million times
/// its lowest. It is empty if there is no such loss. Where a run logs a main loss, such as
/// `train/loss`, only that one counts. A checkpoint that is saved in that state is not sound.
std::string diverged_loss(const Experiment& experiment, const Attempt& attempt);

}  // namespace waypost::store
