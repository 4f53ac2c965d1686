// Spreads the hashing of a large checkpoint over the ranks that resume from it. One rank chooses
// the checkpoint and checks it (see shared_answer.hpp), and each rank that waits for its answer
// checks its own shard meanwhile. Nobody waits for that help, so ranks may come in any order.
#pragma once

#include <vector>

#include "store/read/checkpoints.hpp"

namespace waypost::agent {

/// The ranks' notes are empty folders. `FOLDER/CHECKPOINT` says that this checkpoint is being
/// checked, and `FOLDER/CHECKPOINT/SHARD` that this shard was found intact.
class ShardChecks {
 public:
  /// `folder` must belong to one resume of one launch. It is created when it is first needed.
  explicit ShardChecks(Path folder) : folder_(std::move(folder)) {}

  /// Does what `store::verify_shard` does, unless another rank has done it.
  void verify(const store::StoredCheckpoint::Shard& shard) const;
  /// Checks the shard of `rank` in any checkpoint that is being checked. Each call must be given
  /// the same experiment. A failure is ignored, since the choosing rank then meets it too.
  void help(const store::Experiment& experiment, int rank);
  void remove_notes() const { store::try_remove_tree(folder_); }

 private:
  Path folder_;
  /// The shards that `help` has not tried yet. It lists them at its first call.
  std::optional<std::vector<store::StoredCheckpoint::Shard>> untried_;
};

}  // namespace waypost::agent
