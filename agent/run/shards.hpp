// The checks that checkpointing.hpp makes when several ranks save at one step. A wrong number of
// shards would otherwise come to light only at a resume, when it is too late to save again.
#pragma once

#include <string>

#include "agent/run/active_run.hpp"
#include "store/read/checkpoints.hpp"

namespace waypost::agent {

/// Returns why the launch's checkpoints of this many shards cannot count for a resume, with the
/// cure, or an empty string if no problem is known. The run must have just committed its shard for
/// `step`.
std::string shard_count_problem(const ActiveRun& run, const store::Experiment& experiment,
                                std::int64_t step, int shards);

/// Throws `invalid` if another rank of the launch has committed files with other names for this
/// step, and neither rank declared shards. Each folder would then count as a whole checkpoint,
/// though it holds only part of the state.
void refuse_undeclared_shard(const ActiveRun& run, const Path& folder, std::int64_t step);

}  // namespace waypost::agent
