// Adds records to an experiment from outside its runs: a user's edits, and what `gc` has freed.
// Only an attempt can hold a record, so each addition is an attempt of its own, which readers do
// not list. It is one file that appears whole, and it is safe beside a running job and other
// editors.
#pragma once

#include "store/format/events.hpp"
#include "store/read/experiment.hpp"

namespace waypost::store {

/// Writes one event as a new attempt. It holds copies of what it needs.
class MaintenanceRecord {
 public:
  explicit MaintenanceRecord(const Experiment& experiment);

  /// Call it only once. Throws `io`.
  void write(EventKind kind, const Json& body) const;

 private:
  Path folder_;
  std::string attempt_;
  /// The time of the experiment's last record, which must not move, here or on a server.
  std::int64_t time_ms_;
};

/// Throws `invalid` for a bad name, tag, project or note, and for a tag that is added and removed.
void check_edit(const EditEvent& edit);

/// Returns the part of `edit` that would change the experiment, with known secrets masked, and
/// ordered after all of the edits that the experiment has. Returns nothing if no part would.
std::optional<EditEvent> prepare_edit(const Experiment& experiment, EditEvent edit);

/// Checks, prepares and records an edit. Returns whether it has changed anything.
bool edit_experiment(const Experiment& experiment, const EditEvent& edit);

}  // namespace waypost::store
