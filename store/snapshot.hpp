#pragma once

#include <string>
#include <vector>

#include "store/checkpoints.hpp"
#include "store/parcel.hpp"

namespace waypost::store {

struct SnapshotOptions {
  std::vector<StoredCheckpoint> checkpoints{};
  bool strips_names = false;
  /// Records to leave out, and the id of the server that has them.
  Coverage omitted{};
  std::string delivered_to{};
};

struct Snapshot {
  /// Logged files and checkpoints that are to go with the folder, where they lie in the store.
  std::vector<Member> bulk;
  /// What is damaged, and therefore left out.
  std::vector<std::string> problems;
  /// Files that go as they are, though the name of a host or user shows in them.
  std::vector<std::string> files_with_names;
};

/// Makes the empty `folder` a copy of the experiment as it was opened, running or not, with its
/// journals as sealed databases and without its bulk.
Snapshot take_snapshot(const Experiment& experiment, const Path& folder,
                       const SnapshotOptions& options);

}  // namespace waypost::store
