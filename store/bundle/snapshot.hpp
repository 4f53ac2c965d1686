// Copies an experiment, running or not, into the form in which it leaves a store: sealed databases
// and a sidecar, with secrets masked. The caller makes a package of the copy, and hands that to
// bundle_writer.hpp. outbound_copy.hpp decides what is masked or kept back.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "store/bundle/experiment_package.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/checkpoints.hpp"

namespace waypost::store {

struct SnapshotOptions {
  /// The checkpoints whose files are to be sent.
  std::vector<StoredCheckpoint> checkpoints{};
  /// Whether the names of users and hosts are removed.
  bool strips_names = false;
  OutboundFilter filter;
  /// Records to leave out, because the server with the id `delivered_to` has them.
  RecordRanges omitted{};
  std::string delivered_to{};
  /// The ids of the records of artifacts whose files are left out, because they were delivered.
  std::set<std::string> omitted_artifacts{};
};

struct Snapshot {
  /// The logged files and checkpoints' files that belong to the copy, but are too large to copy
  /// twice. The entries point into the store.
  std::vector<PackageEntry> payload;
  /// A message for each thing that is left out because it is damaged, or is binary and names a host
  /// or a user.
  std::vector<std::string> problems;
  /// The names of the files that are left out for their secrets, by their paths in the experiment.
  std::map<std::string, std::string> secret_files;
};

/// Makes the empty `folder` a copy of the experiment as it was when it was opened. Everything in
/// the copy has passed the filter for secrets, and the store is not changed. Throws `not_found` if
/// a chosen checkpoint was pruned meanwhile; the caller then opens the experiment and tries again.
Snapshot take_snapshot(const Experiment& experiment, const Path& folder,
                       const SnapshotOptions& options);

}  // namespace waypost::store
