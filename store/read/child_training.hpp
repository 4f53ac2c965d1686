// Finds a child process that did a launch's training for its parent, and did not complete it.
// Children log for their parent (`AttemptStart::logs_for_parent`), and most of them only help, as a
// monitor or a data loader's worker does. Their ends say nothing about the run.
//
// A killed child has no end record, but neither has a pool's idle worker. So a Python child records
// when each of its tasks first logs and when that task ends, as a `detail` with the topic `task`.
// The parent records which children it ended on purpose, and whether it lost any other, as a
// `detail` with the topic `child_ends`.
#pragma once

#include <optional>
#include <string>

#include "store/read/history.hpp"

namespace waypost::store {

/// Whether the event is one of those records, and so no detail of the experiment.
bool is_task_mark(const History& history, const HistoryEvent& event);

/// Returns a child of this launch that did the training, and that failed or is still in its task,
/// dead or alive. Returns null if there is none, or if a later task has carried its training on.
const Attempt* unfinished_trainer_of(const History& history, std::size_t launch);

/// Says how a child was lost, if the launch has not trained. That child may have been about to.
std::optional<std::string> loss_before_training(const History& history, std::size_t launch);

}  // namespace waypost::store
