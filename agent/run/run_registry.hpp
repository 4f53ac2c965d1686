#pragma once

#include <atomic>
#include <memory>
#include <vector>

// The runs of this process. `exit` unwinds no stack, so a `Run` on one would lose what is queued,
// and its end record: those that are still going then are ended, by the exit status.
namespace waypost::agent {

class ActiveRun;

/// Goes up in the child at each `fork`.
extern std::atomic<unsigned> fork_count;

/// Call it before a run is made.
void watch_forks_and_exit();
void add_open_run(const std::shared_ptr<ActiveRun>& run);
/// Those that still exist, ended or not.
std::vector<std::shared_ptr<ActiveRun>> open_runs();

}  // namespace waypost::agent
