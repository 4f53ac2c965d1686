// The rules for which processes belong together, and for when a restart continues an earlier run.
// All are pure functions: start/ gathers the evidence from the store and acts on the answers, and
// tests/agent/launch_test.cpp checks the rules as tables.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/launch/launch.hpp"
#include "store/format/attempt.hpp"

namespace waypost::agent {

/// Returns which of the launches that share `launch.identity` this rank joins, counted from 1. That
/// is the earliest one after those that the rank has already been in. A launch that was over before
/// the rank arrived is skipped, or the ranks would be out of step from then on.
WAYPOST_API std::uint64_t launch_number(std::span<const store::Attempt> attempts,
                                        const LaunchInfo& launch, int rank, std::int64_t now_ms);

/// Whether a restarted job with no key continues its one earlier run, which has this state and
/// these attempts. A run that raised before any checkpoint may be a trial that the script now
/// skips, and has nothing to resume from. If the new start gives another name, the run must have a
/// checkpoint and must not have raised. A new name does not rule out a resume, because names often
/// hold the time of the start.
WAYPOST_API bool is_resumable(State state, std::span<const store::Attempt> attempts,
                              bool has_checkpoint, bool is_renamed);

/// Whether `self` is a retry: another process was the last to hold this rank under the wrapper with
/// this id, and some rank of that process's launch crashed.
WAYPOST_API bool is_retry(std::span<const store::Attempt> attempts, const std::string& wrapper,
                          int rank, const store::ProcessIdentity& self);

/// What is known when a task other than task 0 starts with a key.
struct TaskEvidence {
  /// Whether task 0 uses the same key. This is empty if task 0 has not started a run.
  std::optional<bool> has_key_of_task_zero{};
  /// This task had the experiment to itself in an earlier launch.
  bool was_alone = false;
  /// The experiment has training attempts with a rank other than 0.
  bool has_other_ranks = false;
  /// The launcher says that there are other tasks.
  bool has_siblings = false;
};

/// Whether the task has its experiment to itself, and so is its rank 0.
WAYPOST_API bool is_task_alone(const TaskEvidence& evidence);

/// Returns a command without the parts that launchers change from rank to rank: how Python and the
/// script are named, and the arguments that launchers add. `folder` is where the command was
/// started. Stores hold hashes of the result, so a change here keeps a job that is requeued across
/// an upgrade from finding its run.
WAYPOST_API std::vector<std::string> comparable_command(std::vector<std::string> arguments,
                                                        const std::string& folder);

}  // namespace waypost::agent
