#pragma once

#include <string>

#include "agent/launch/launch.hpp"
#include "store/read/store.hpp"

// How processes that cannot talk to each other agree, through folders in the store's `joins/`.
namespace waypost::agent {

/// The key for a `get_or_create` that was given none. The ranks of a distributed launch get the
/// same one, and so does a restarted job with exactly one earlier run, if that `is_resumable`.
/// Whatever is less certain gets `new_key`.
std::string key_for_keyless_start(const store::Store& store, const LaunchInfo& launch,
                                  std::string_view project, std::string_view name,
                                  const std::string& new_key);

/// The rank of a task that starts with a key: 0 if it has the experiment to itself. It waits up to
/// two seconds to learn the key of task 0's start with the same `ordinal`.
int rank_of_task(const store::Store& store, const LaunchInfo& launch, const std::string& key,
                 int ordinal);

/// Numbers the starts of a job that has a `start_id`, from 0, in the order that the store saw them.
int count_restarts(const store::Store& store, const Job& job);

/// A hash of this program's command and starting folder, which all its ranks share.
std::string program_signature();

}  // namespace waypost::agent
