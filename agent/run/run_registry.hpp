// Tracks the runs of this process across `exit` and `fork`. `exit` unwinds no stack, so a `Run` on
// the stack would lose its queued records and its end record. The registry ends such runs, as
// finished or failed according to the exit status. Any thread may call these functions.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

namespace waypost::agent {

class ActiveRun;

/// Goes up by one in the child at each `fork`. Comparing it with a saved value detects a fork
/// without a system call, which the logging path could not afford.
extern std::atomic<unsigned> fork_count;

/// Installs the handlers for `fork` and `exit`, once. Call it before constructing a run.
void watch_forks_and_exit();
/// Registers a run, without keeping it alive.
void add_open_run(const std::shared_ptr<ActiveRun>& run);
/// Returns the registered runs that still exist, whether they have ended or not.
std::vector<std::shared_ptr<ActiveRun>> open_runs();

}  // namespace waypost::agent
