// Finds a child process that did a launch's training for its parent, and did not complete it.
// Children log for their parent (`AttemptStart::logs_for_parent`), and most of them only help, as a
// monitor or a data loader's worker does. Their ends say nothing about the run.
//
// A killed child has no end record, but neither has a pool's idle worker. So a Python child records
// when each of its tasks first logs, when it waits for more work, and when it ends, as a `detail`
// with the topic `task`. The parent records which children it ended on purpose, and whether it lost
// any other, as a `detail` with the topic `child_ends`.
#pragma once

#include "store/read/experiment_status.hpp"
#include "store/read/history.hpp"

namespace waypost::store {

/// Whether the event is one of those records, and so no detail of the experiment.
bool is_task_mark(const History& history, const HistoryEvent& event);

/// Returns the state that this launch has by its children alone. It is `finished` unless a child
/// that did the training, or may have been about to, is still at work or has not completed it.
ExperimentStatus status_of_children(const History& history, std::size_t launch);

}  // namespace waypost::store
