#pragma once

#include <string>

#include <waypost/types.hpp>

// The state of an experiment, as it follows from the states of its attempts.
namespace waypost::store {

struct History;

struct ExperimentStatus {
  State state = State::dead;
  /// Whether every attempt that the state rests on is over.
  bool is_certain = false;
  /// That of the attempt which failed first.
  std::string error{};
};

/// The state is that of the last launch that trained, or of the last evaluator if none did. A
/// forked child, an obsolete or superseded launch, and a script that only scored the run have no
/// say. The attempts must have been judged, and the rewinds and restarts applied.
ExperimentStatus derive_experiment_status(const History& history);

}  // namespace waypost::store
