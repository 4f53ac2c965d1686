#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"

// Where a log was, which tells a run from another with the same numbers. All of it is kept as
// hashes, since a path may name a user.
namespace waypost::store::imports {

struct Location {
  static Location of(const Path& file);

  /// For a log that format version 1 imported, which kept only `place`: the folders that the name
  /// of its experiment shows. `file` is a log that may be the same.
  void recover_folders(const std::string& experiment_name, const Path& file);

  /// How many of the last folders the two have in common.
  [[nodiscard]] std::size_t folders_shared_with(const Location& other) const;

  /// Of the file's name and its folder's.
  std::string place{};
  /// Of the whole path. The copies of a log in its run's checkpoints all have the same. Format
  /// version 1 has none.
  std::string path{};
  /// Of the name of the run's folder, of that with the name above it, and so on.
  std::vector<std::string> folders{};
  /// Of the files of hyperparameters beside the log. Empty if there is none.
  std::string config{};
};

struct Neighbor {
  /// The names of the two folders differ only in their digits, as with `version_0` and `version_1`.
  bool is_numbered_alike = false;
};

/// Looks for the log of `other` beside `file`: under a path that differs in one folder's name.
std::optional<Neighbor> find_beside(const Path& file, const Location& other);

}  // namespace waypost::store::imports
