#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/launch/launch.hpp"
#include "store/format/attempt.hpp"

// The decisions about which processes belong together. None of them reads a file or a variable.
namespace waypost::agent {

/// The launch of this identity that a rank joins, counted from 1. It is the earliest one after
/// those that the rank has been in. A launch that was over before the rank came is passed over, or
/// the ranks would be out of step from then on.
WAYPOST_API std::uint64_t launch_number(std::span<const store::Attempt> attempts,
                                        const LaunchInfo& launch, int rank, std::int64_t now_ms);

/// Whether a restarted job with no key continues its one earlier run. A run that raised before any
/// checkpoint may be a trial that the script now skips, and has nothing to resume from. Under
/// another name, only a run that was stopped after a checkpoint is continued, because names often
/// hold the time of the start.
WAYPOST_API bool is_resumable(State state, std::span<const store::Attempt> attempts,
                              bool has_checkpoint, bool is_renamed);

/// Whether the last launch that this rank had under the wrapper crashed, in another process.
WAYPOST_API bool is_retry(std::span<const store::Attempt> attempts, const std::string& wrapper,
                          int rank, const store::ProcessIdentity& self);

/// What is known when a task other than task 0 starts with a key.
struct TaskEvidence {
  /// Empty if task 0 has not started a run.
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

/// A command without what launchers change from rank to rank: the way to name Python and the
/// script, and the arguments that they add. `folder` is where it was started.
WAYPOST_API std::vector<std::string> comparable_command(std::vector<std::string> words,
                                                        const std::string& folder);

}  // namespace waypost::agent
