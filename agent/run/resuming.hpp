// Chooses the checkpoint that a run resumes from, and records what that sets aside. A rank reads
// only a sample of the other ranks' records (store/read/rank_sample.hpp), and one rank of a launch
// checks the checkpoint for all (shared_answer.hpp). Both functions throw `Error`, and throw
// `invalid` in a forked child.
#pragma once

#include <optional>

#include "agent/run/active_run.hpp"

namespace waypost::agent {

/// Returns the newest intact checkpoint, and records a rewind to it. A repetition that has none yet
/// may get its parent's.
std::optional<Checkpoint> resume(ActiveRun& run);
/// Records a rewind to `step`, if there is an earlier training launch to set aside.
void rewind(ActiveRun& run, std::int64_t step);

}  // namespace waypost::agent
