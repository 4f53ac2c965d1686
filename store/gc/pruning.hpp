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

/// A quick check of one shard, since hashing every checkpoint again would double the cost of a
/// save. A large file passes if it has its size and has not been written to since the manifest was.
bool shard_looks_intact(const Path& folder, const std::string& manifest_hash);

/// Returns the events that no later decision to prune depends on: those of checkpoints that
/// are pruned and gone, in the middle of a chain, and the prunes of those. A run that forgets them
/// saves its ten-thousandth checkpoint as quickly as its tenth.
RecordRanges events_of_past_checkpoints(const Experiment& experiment,
                                        const std::vector<StoredCheckpoint>& checkpoints);

/// Returns the folders that the launch of `saver` may prune, after it has saved a sound checkpoint.
/// Each has a chain of at least `kept` sound successors, which ends in one that this launch saved.
/// `kept` must be at least 1.
std::vector<std::string> folders_to_prune(const std::vector<StoredCheckpoint>& checkpoints,
                                          const Attempt& saver, std::size_t kept);

/// Whether the files of the pruned checkpoint at `index` may be removed. Such files are left by a
/// kill, or come with a merge. This reads a successor in full, since the copy that recorded the
/// prune may have had successors that this copy lacks.
bool may_remove_pruned(const std::vector<StoredCheckpoint>& checkpoints, std::size_t index);

}  // namespace waypost::store
