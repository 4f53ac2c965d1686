#pragma once

#include <optional>

#include "agent/run/active_run.hpp"

// Saving, pruning and resuming, as a run does them. All of these throw `Error`.
namespace waypost::agent {

/// Returns a new, empty folder.
store::Path begin_checkpoint(ActiveRun& run, std::int64_t step, const CheckpointOptions& options);
void commit_checkpoint(ActiveRun& run, const store::Path& folder, std::int64_t step,
                       const CheckpointOptions& options);

std::optional<Checkpoint> resume(ActiveRun& run);
void rewind(ActiveRun& run, std::int64_t step);

}  // namespace waypost::agent
