// Lets processes that cannot talk to each other agree on a key, a rank or a restart count. They do
// so by claiming folders in the store's `joins/`, which needs no locks and works across nodes.
// attempt_placement.hpp is the caller, and launch/membership.hpp has the rules. All of these
// functions throw `Error` if the store cannot be read or written.
#pragma once

#include <string>

#include "agent/launch/launch.hpp"
#include "store/index/store.hpp"

namespace waypost::agent {

/// Returns the key for a `get_or_create` that was given none. The ranks of a distributed launch get
/// the same key. A restarted job gets the key of its earlier run, if it has exactly one and that
/// one `is_resumable`. Any less certain start gets `new_key`, because a run that was split is
/// easier to mend than two that were mixed. The store must exist.
std::string key_for_keyless_start(const store::Store& store, const LaunchInfo& launch,
                                  std::string_view project, std::string_view name,
                                  const std::string& new_key);

/// Returns the rank of a task that starts with a key: 0 if it has the experiment to itself, and
/// else its task number. It waits up to two seconds to learn the key of task 0's start that has the
/// same `ordinal`.
int rank_of_task(const store::Store& store, const LaunchInfo& launch, const std::string& key,
                 int ordinal);

/// Returns how often a job has been restarted, for a scheduler that gives only a `start_id`. The
/// starts are numbered from 0, in the order in which the store first saw them.
int count_restarts(const store::Store& store, const Job& job);

/// Returns a hash of this program's command and starting folder, which all of its ranks share.
std::string program_signature();

}  // namespace waypost::agent
