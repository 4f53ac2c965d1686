// Measures what experiments take on disk, for `du`, `gc` and the column `size`. Cluster quotas
// count files as well as bytes, so it counts both.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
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
  /// The part of all these that has hard links outside the experiment, so that deleting the
  /// experiment would not free it.
  Usage shared;
};

/// A file with several hard links counts once in each experiment that has it, and once in the sum.
class UsageMeter {
 public:
  /// What vanishes meanwhile is left out. Throws `io` for a folder that cannot be listed.
  ExperimentUsage measure(const Path& experiment);
  /// Returns what all the measured experiments take together.
  [[nodiscard]] ExperimentUsage sum() const;

 private:
  struct LinkedFile {
    std::uint64_t bytes = 0;
    std::uint64_t links_not_seen = 0;
  };
  /// Adds up the files that it is shown.
  struct Tally {
    void add(Usage ExperimentUsage::* kind, const struct stat& file);
    [[nodiscard]] ExperimentUsage result() const;

    ExperimentUsage usage;
    /// The files that have several links, by device and inode.
    std::map<std::pair<std::uint64_t, std::uint64_t>, LinkedFile> linked;
  };

  void measure_tree(const Path& path, Usage ExperimentUsage::* kind, Tally& own);

  Tally sum_;
};

}  // namespace waypost::store
