// Derives the state of an experiment from the states of its attempts. Nothing stores that state:
// each reader works it out anew, so that merging two copies of an experiment cannot contradict it.
// launches.hpp derives the attempts' own states, and docs/reference/states.md has the rules for
// users.
#pragma once

#include <string>

#include <waypost/types.hpp>

namespace waypost::store {

struct History;

struct ExperimentStatus {
  State state = State::dead;
  /// Whether every attempt that the state rests on has ended or is proven dead. If not, the state
  /// may still change without a new launch.
  bool is_certain = false;
  /// The error of the attempt that failed first. It is empty for a finished experiment.
  std::string error{};
};

/// Returns the worst state among the attempts of the last launch that trained, or of the last
/// evaluator if none did. A forked child, an obsolete or superseded launch, and a script that only
/// scored the run do not count. The attempts must already have their states, and the history its
/// rewinds, restarts and scoring launches.
ExperimentStatus derive_experiment_status(const History& history);

}  // namespace waypost::store
