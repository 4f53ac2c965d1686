// Creates and deletes the attempts of `waypost run`; wrapper.hpp decides when. The wrappers of one
// launch's ranks share an experiment, and these functions keep one of them from deleting it while
// another is opening it. All of them throw `Error`.
#pragma once

#include "agent/run/active_run.hpp"

namespace waypost::agent {

/// Turns the command's `options` into those of a wrapper, with its role, key, mode and store
/// decided, and returns the channel that announces them. The channel's folder is not created yet.
WrapperChannel prepare_channel(Options& options);

/// Starts the wrapper's first attempt, with the `options` that `prepare_channel` left.
std::shared_ptr<ActiveRun> start_wrapper_attempt(const Options& options,
                                                 const WrapperChannel& channel);

/// Returns the output that the run's own attempt has stored, in order. It reads the whole
/// experiment, and misses records that are still queued.
std::vector<std::pair<Stream, std::string>> output_of(const ActiveRun& run);

/// Ends the attempt and deletes its files. The experiment is deleted too, if it holds only ended
/// attempts of this wrapper and no other wrapper is opening it.
void discard_wrapper_attempt(ActiveRun& run, const WrapperChannel& channel);

}  // namespace waypost::agent
