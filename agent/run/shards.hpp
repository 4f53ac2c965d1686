#pragma once

#include <string>

#include "agent/run/active_run.hpp"
#include "store/read/checkpoints.hpp"

// What a rank checks when several ranks save at one step.
namespace waypost::agent {

/// Why the launch's checkpoints of this many shards do not count, with the cure. Empty if nothing
/// is known to be in the way. The run has just committed its shard for `step`.
std::string obstacle_to_counting(const ActiveRun& run, const store::Experiment& experiment,
                                 std::int64_t step, int shards);

/// Throws `invalid` if another rank of the launch has committed files of other names for this step,
/// and neither declared shards. Each folder would then count alone, as a part of the state.
void refuse_undeclared_shard(const ActiveRun& run, const store::Path& folder, std::int64_t step);

/// Adds, as shards, the intact folders that other ranks of its launch saved for the same step
/// without declaring shards. Each rank then resumes from what it saved itself.
store::StoredCheckpoint with_copies_of_other_ranks(store::StoredCheckpoint checkpoint,
                                                   const store::Experiment& experiment);

}  // namespace waypost::agent
