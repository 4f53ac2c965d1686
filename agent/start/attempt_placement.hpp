#pragma once

#include <optional>
#include <string>

#include "agent/start/run_config.hpp"
#include "store/read/experiment.hpp"

namespace waypost::agent {

/// A process's place in an experiment.
struct AttemptPlacement {
  std::string key{};
  std::string attempt{};
  int rank = 0;
  store::AttemptStart start{};
  /// This process made the experiment.
  bool is_creator = false;
  /// It speaks for its launch, and starts the uploader.
  bool is_leader = false;
  /// The experiment is older than this launch.
  bool is_resumed = false;
  /// The `waypost run` around it records its output.
  bool is_output_wrapped = false;
  /// The wrapper records its output among that of other ranks, so what it records is a copy.
  bool is_output_copy = false;
  /// The experiment as this process found it. Not read for an evaluator, which needs none of it.
  std::optional<store::Experiment> found{};
};

/// Applies the start mode: finds or creates the experiment, and places this process in a launch.
/// Throws `exists`, `not_found`, `newer_format` and `io`.
AttemptPlacement place_attempt(const RunConfig& request);

/// An id with the next number that `folder` has free.
std::string next_attempt_id(const store::Path& folder, Role role, int rank);

}  // namespace waypost::agent
