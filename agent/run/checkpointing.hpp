// Saves and prunes a run's checkpoints, and resuming.hpp finds them again. The
// rules for which checkpoints count are in store/read/checkpoints.hpp, those for deleting them in
// store/gc/pruning.hpp, and the checks among ranks in shards.hpp. Every function here throws
// `Error`, and throws `invalid` in a forked child.
#pragma once

#include "agent/run/active_run.hpp"

namespace waypost::agent {

/// Creates and returns an empty folder. The caller must commit it or remove it.
Path begin_checkpoint(ActiveRun& run, std::int64_t step, const CheckpointOptions& options);
/// Syncs and hashes the files in `folder`, records the checkpoint, syncs the journal, and only then
/// writes the manifest that makes the checkpoint count. A crash before that leaves a folder that
/// readers ignore. The lowest rank then prunes, and a failure to prune is only a warning.
void commit_checkpoint(ActiveRun& run, const Path& folder, std::int64_t step,
                       const CheckpointOptions& options);

}  // namespace waypost::agent
