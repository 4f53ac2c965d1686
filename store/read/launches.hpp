#pragma once

#include <string>
#include <vector>

#include "store/format/attempt.hpp"

// The order of an experiment's launches, and the states of its attempts.
namespace waypost::store {

/// Sets each `launch_order`, and sorts by it, then by rank. A training launch comes after those
/// that it saw, whatever the clocks say. Returns a sentence for each fork.
std::vector<std::string> order_launches(std::vector<Attempt>& attempts);

/// The training launches that no other has seen: what a new launch names as `after`.
std::vector<std::string> newest_launches(const std::vector<Attempt>& attempts);

/// Sets `state` and `is_terminated` of those that have no end event, and `is_obsolete` of those
/// whose job has been requeued.
void derive_attempt_states(std::vector<Attempt>& attempts);

}  // namespace waypost::store
