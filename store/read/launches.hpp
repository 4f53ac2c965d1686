// The order of an experiment's launches, and the states of its attempts. Hosts' clocks may
// disagree, so the order rests on which launches each one saw when it started. `History` calls
// these functions, and experiment_status.hpp derives the state of the whole experiment from theirs.
#pragma once

#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/format/attempt.hpp"

namespace waypost::store {

/// Sets each attempt's `launch_order`, and sorts the attempts by that and then by rank. A training
/// launch comes after those that it saw, whatever the clocks say. Returns a message for each pair
/// of consecutive launches that never saw each other.
std::vector<std::string> order_launches(std::vector<Attempt>& attempts);

/// Returns the training launches that no other has seen. A new launch records them as
/// `AttemptStart::after`.
std::vector<std::string> newest_launches(const std::vector<Attempt>& attempts);

/// Sets `is_terminated` and `is_obsolete` of every attempt, and `state` of those without an end
/// event. It reads the clocks of this host and of `store`, and asks about this host's processes.
void derive_attempt_states(std::vector<Attempt>& attempts, const Path& store);

}  // namespace waypost::store
