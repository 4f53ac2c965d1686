// Stores a file that is the same in several checkpoints once, by making its copies hard links to
// one of them. A frozen base model is most of a fine-tune's checkpoint. Every checkpoint still has
// all of its files under their names, so readers, `cp -r` and pruning need to know nothing of this.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/format/manifest.hpp"
#include "store/gc/maintenance.hpp"

namespace waypost::store {

/// Links each of these files of the new checkpoint in `folder` that the checkpoint in `earlier` has
/// too. A file that cannot be linked stays as it is. `temporary` is an unused name.
void link_to_earlier_checkpoint(const Path& folder, const std::vector<ManifestEntry>& entries,
                                const Path& earlier, const Path& temporary);

/// Finds the copies among the checkpoints and artifacts of all the experiments that it is shown.
class DuplicateFinder {
 public:
  /// Unless this is a dry run, it makes a link to learn whether the filesystem has them.
  explicit DuplicateFinder(bool is_dry_run) : is_dry_run_(is_dry_run) {}

  /// Plans to link the files of terminated attempts' checkpoints to the first of their copies.
  std::vector<GcTask> plan(const Experiment& experiment);

 private:
  bool is_dry_run_;
  /// The first file that was seen with each hash.
  std::map<std::string, Path> originals_;
};

}  // namespace waypost::store
