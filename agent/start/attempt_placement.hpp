// The second step of a start, after run_config.hpp: decides which experiment, launch and rank this
// process has, and creates the experiment if it is new. run/active_run.hpp then opens a writer for
// the attempt. The table of cases is at the top of attempt_placement.cpp.
#pragma once

#include <optional>
#include <string>

#include "agent/start/run_config.hpp"
#include "store/read/experiment.hpp"

namespace waypost::agent {

/// A process's place in an experiment.
struct AttemptPlacement {
  /// The attempts that this process usually needs to read.
  [[nodiscard]] store::RankSample sample() const { return {.rank = rank}; }

  std::string key{};
  /// The id of the new attempt, which its files are named after.
  std::string attempt{};
  int rank = 0;
  /// The attempt's first event, which the caller must write.
  store::AttemptStart start{};
  /// Whether this process created the experiment.
  bool is_creator = false;
  /// Whether this process acts for its launch: it prints the messages, captures the environment and
  /// starts the uploader. This is usually rank 0, but a launch may have more than one leader.
  bool is_leader = false;
  /// Whether the experiment is older than this launch.
  bool is_resumed = false;
  /// Whether the `waypost run` around this process records its output, so that it must not.
  bool is_output_wrapped = false;
  /// Whether a wrapper records this rank's output mixed with that of other ranks. The rank then
  /// also records its own stderr, marked as a copy.
  bool is_output_copy = false;
  /// A sample of the experiment as this process found it. This is empty for the creator, and
  /// usually for an evaluator, which has no need to read it.
  std::optional<store::Experiment> found{};
};

/// Applies the start mode: finds or creates the experiment, and places this process in a launch. It
/// writes no record. Throws `exists` or `not_found` if the mode does not fit the store, and
/// `newer_format` or `io` if the experiment cannot be opened.
AttemptPlacement place_attempt(const RunConfig& config);

/// Returns a new attempt id, numbered after all those in the experiment's `folder`. Two processes
/// may get the same number, and a random part keeps their ids apart.
std::string next_attempt_id(const Path& folder, Role role, int rank);

}  // namespace waypost::agent
