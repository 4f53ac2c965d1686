#pragma once

#include <string>
#include <vector>

#include "store/bundle/experiment_package.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/checkpoints.hpp"

namespace waypost::store {

struct SnapshotOptions {
  std::vector<StoredCheckpoint> checkpoints{};
  bool strips_names = false;
  OutboundFilter filter;
  /// Records to leave out, and the id of the server that has them.
  RecordRanges omitted{};
  std::string delivered_to{};
};

struct Snapshot {
  /// Logged files and checkpoints that are to go with the folder, where they lie in the store.
  std::vector<PackageEntry> bulk;
  /// What is left out because it is damaged, or is binary and names a host or a user.
  std::vector<std::string> problems;
  /// The names of the files that are left out for their secrets, by their paths in the experiment.
  std::map<std::string, std::string> secret_files;
};

/// Makes the empty `folder` a copy of the experiment as it was opened, running or not, with its
/// journals as sealed databases and without its bulk. All of it has passed the gate for secrets.
Snapshot take_snapshot(const Experiment& experiment, const Path& folder,
                       const SnapshotOptions& options);

}  // namespace waypost::store
