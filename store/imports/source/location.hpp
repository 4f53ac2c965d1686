// Records where a log file was when it was imported. Two runs can have the same numbers, so
// `RunMatcher` also compares their locations. A location is stored in the `import` event, and holds
// only hashes, because a path may name a user.
//
// The "run folder" of a log is the folder that holds it, or the one above if that is a checkpoint's
// folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"

namespace waypost::store::imports {

struct Location {
  /// Resolves links in the path, and reads the config files in the run folder.
  static Location of(const Path& file);

  /// Fills in `folder_hashes` for an import by format version 1, which stored only `name_hash`,
  /// from the folders that the experiment's name shows. `file` is the log being compared with it.
  void recover_folders(const std::string& experiment_name, const Path& file);

  /// Returns how many folder names the two paths share, counting up from the run folder.
  [[nodiscard]] std::size_t folders_shared_with(const Location& other) const;

  /// The hash of the file's name and its folder's name. It survives a move of that folder.
  std::string name_hash{};
  /// The hash of the run folder's absolute path and the file's name, so the copies of a log in a
  /// run's checkpoints share it. It is empty exactly for an import by format version 1.
  std::string path_hash{};
  /// The hashes of the run folder's name, of that with its parent's name, and so on, up to five.
  std::vector<std::string> folder_hashes{};
  /// The hash of `hparams.yaml` and similar files in the run folder, or empty if there are none.
  std::string config_hash{};
};

/// The folder of an earlier import that still exists next to the folder of a new log.
struct Neighbor {
  /// The names of the two folders differ only in their digits, as with `version_0` and `version_1`.
  bool is_numbered_alike = false;
};

/// Looks on disk for the run folder of `other`, at a path that differs from that of `file` in one
/// folder's name. Returns nothing if it is not there, or if both have the same folders.
std::optional<Neighbor> find_beside(const Path& file, const Location& other);

}  // namespace waypost::store::imports
