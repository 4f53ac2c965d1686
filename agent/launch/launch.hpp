#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include <waypost/error.hpp>

namespace waypost::agent {

/// A scheduler's job. Outside one, its texts are empty.
struct Job {
  /// `CLUSTER/ID`, with the id that the scheduler's commands show. Attempts record it.
  std::string name{};
  /// The same for each requeue of this job, and for no other job. Empty if there is no such id.
  std::string id{};
  int restart = 0;
  /// Where the scheduler does not count restarts, a value that changes with each of them.
  std::string start_id{};
};

/// What the launchers and the scheduler say about this process.
struct LaunchInfo {
  int rank = 0;
  /// Among the ranks on this node. Where no launcher says, the rank itself.
  int local_rank = 0;
  /// False for a later node whose number of ranks is unknown. `rank` is then only a lower bound.
  bool is_rank_known = true;
  /// How many ranks there are, or 0 if that is not known.
  int size = 0;
  /// The same for all processes that were started together. Empty for a process on its own.
  std::string identity{};
  /// The host of rank 0, which tells launches with one identity apart. Nodes may name it
  /// differently, so it is used only where there is no key.
  std::string master{};
  /// Whether a launcher gave the identity an id, so that the next launch cannot have it too.
  bool is_unique = false;
  /// The ranks train one model.
  bool is_distributed = false;
  /// The rank is a launcher's number for a task, which may be one of a sweep.
  bool is_task = false;
  /// All ranks are known to be on this node.
  bool is_on_one_node = false;
  /// The parent process is a torchrun agent that starts the ranks again after a failure.
  bool is_elastic = false;
  /// How often this node's agent has done so. The other nodes may have counted differently.
  int elastic_restart = 0;
  Job job{};
};

/// Gives a variable's value, or an empty text.
using VariableLookup = std::function<std::string(const std::string&)>;

/// Applies the table of launchers, and reads nothing else. `given_rank` replaces the launcher's.
/// Throws `invalid` for a rank that is not a number.
WAYPOST_API LaunchInfo launch_from(const VariableLookup& variables, const std::string& host,
                                   std::optional<int> given_rank = {});

/// The same for this process, with `overrides` in place of its own variables of those names.
LaunchInfo detect_launch(const std::map<std::string, std::string>& overrides = {},
                         std::optional<int> given_rank = {});

/// For a process that shares its experiment by key. With `NODE_RANK` and `MASTER_ADDR` and no rank,
/// it is the first rank of its node, which will start the others as Lightning does.
LaunchInfo detect_shared_launch(std::map<std::string, std::string> overrides,
                                std::optional<int> given_rank);

}  // namespace waypost::agent
