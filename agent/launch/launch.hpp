// Works out a process's rank, launch and job from its environment, by the table in launchers.hpp. A
// launch is a set of processes that were started together. Nothing here touches the store: start/
// combines the result with what the store holds.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include <waypost/error.hpp>

namespace waypost::agent {

/// A scheduler's job. Outside a job, all of its strings are empty.
struct Job {
  /// `CLUSTER/ID`, with the id that the scheduler's commands show. Attempts record it.
  std::string name{};
  /// An id that stays the same when this job is requeued, and that no other job has. It is empty if
  /// the scheduler has no such id.
  std::string id{};
  /// How often the job has been requeued.
  int restart = 0;
  /// Where the scheduler does not count restarts, a value that changes with each of them.
  std::string start_id{};
};

/// What the launchers and the scheduler say about this process.
struct LaunchInfo {
  int rank = 0;
  /// The rank among those on this node. If no launcher says, this equals `rank`.
  int local_rank = 0;
  /// False on a node after the first if the number of ranks on each node is unknown. `rank` is then
  /// only a lower bound.
  bool is_rank_known = true;
  /// How many ranks there are, or 0 if that is not known.
  int size = 0;
  /// A hash that is the same for all processes that were started together, though a later launch
  /// may have it too. It is empty for a process on its own. Stores hold these hashes.
  std::string identity{};
  /// The host of rank 0, which tells launches with one identity apart. Nodes may name it
  /// differently, so it is used only where there is no key.
  std::string master{};
  /// Whether `identity` includes an id from the launcher, so that no later launch can have it.
  bool is_unique = false;
  /// Whether the ranks train one model.
  bool is_distributed = false;
  /// Whether `rank` is only a launcher's number for a task. Such tasks may be the ranks of one
  /// training, or the unrelated runs of a sweep.
  bool is_task = false;
  /// Whether all ranks are known to be on this node.
  bool is_on_one_node = false;
  /// Whether the parent process is a torchrun agent that restarts the ranks after a failure.
  bool is_elastic = false;
  /// How often this node's torchrun agent has restarted them. Other nodes may count differently.
  int elastic_restart = 0;
  Job job{};
};

/// Returns a variable's value, or an empty string if it is unset.
using VariableLookup = std::function<std::string(const std::string&)>;

/// Applies the table of launchers to `variables`, and reads nothing else. `host` is this machine's
/// name, and `given_rank` replaces the launcher's rank. Throws `invalid` if a variable for the rank
/// holds something else.
WAYPOST_API LaunchInfo launch_from(const VariableLookup& variables, const std::string& host,
                                   std::optional<int> given_rank = {});

/// Calls `launch_from` with this process's environment, in which `overrides` take precedence.
LaunchInfo detect_launch(const std::map<std::string, std::string>& overrides = {},
                         std::optional<int> given_rank = {});

/// Like `detect_launch`, for a training process that was given a key. If it has `NODE_RANK` and
/// `MASTER_ADDR` but no rank, it is taken for the first rank of its node, which will start the
/// others, as Lightning does.
LaunchInfo detect_shared_launch(std::map<std::string, std::string> overrides,
                                std::optional<int> given_rank);

}  // namespace waypost::agent
