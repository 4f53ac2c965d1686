#pragma once

#include <string>
#include <vector>

#include "store/attempt.hpp"

// The order of an experiment's launches, and the states that follow from it.
namespace waypost::store {

/// Sets each `launch_order`, and sorts by it, then by rank. A training launch comes after those
/// that it saw, whatever the clocks say. Returns a sentence for each fork.
std::vector<std::string> order_launches(std::vector<Attempt>& attempts);

/// The training launches that no other has seen: what a new launch names as `after`.
std::vector<std::string> newest_launches(const std::vector<Attempt>& attempts);

/// Sets `state` and `is_over` of those that have no end event.
void judge_attempts(std::vector<Attempt>& attempts);

struct Verdict {
  State state = State::dead;
  /// Whether every attempt that the state rests on is over.
  bool is_certain = false;
  std::string error{};
};

/// That of the last training launch, or of the last evaluator if nothing was ever trained.
Verdict judge_experiment(const std::vector<Attempt>& attempts);

}  // namespace waypost::store
