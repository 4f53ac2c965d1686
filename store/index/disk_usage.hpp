// Measures what experiments take on disk, for `du`, `gc` and the column `size`. Cluster quotas
// count files as well as bytes, so it counts both.
#pragma once

#include <cstdint>
#include <set>
#include <utility>

#include "store/base/files.hpp"

namespace waypost::store {

struct Usage {
  Usage& operator+=(const Usage& other) {
    bytes += other.bytes;
    files += other.files;
    return *this;
  }

  /// The sum of the files' sizes.
  std::uint64_t bytes = 0;
  /// Folders count too, as they do in a quota.
  std::uint64_t files = 0;
};

struct ExperimentUsage {
  [[nodiscard]] Usage total() const;

  /// Journals and databases, which hold the metrics, the output and the small logged files.
  Usage records;
  Usage checkpoints;
  Usage artifacts;
  /// The large logged files.
  Usage files;
  /// The experiment's folder itself, its documents, its ledgers and temporary files.
  Usage other;
};

/// A file with several hard links counts only where one meter first sees it.
class UsageMeter {
 public:
  /// What vanishes meanwhile is left out. Throws `io` for a folder that cannot be listed.
  ExperimentUsage measure(const Path& experiment);

 private:
  Usage measure_tree(const Path& path);

  /// The device and the inode of each file that was seen and has several links.
  std::set<std::pair<std::uint64_t, std::uint64_t>> linked_;
};

}  // namespace waypost::store
