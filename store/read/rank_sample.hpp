// Lets one rank of a large job read a few ranks' files instead of a thousand's. All ranks of a
// launch record the same launch, rewinds and checkpoints, so a few of them answer what a start, a
// resume or a save asks. Pass a `RankSample` to `Experiment`. A job of up to four ranks is always
// read whole.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::store {

/// A sample has every attempt of `rank`, of the four lowest ranks, and of the four lowest that own
/// a checkpoint's folder. It also has the four newest training attempts, which show the newest
/// launch even if its low ranks never started.
struct RankSample {
  bool operator==(const RankSample&) const = default;

  int rank = 0;
  /// One more attempt to include, by its id.
  std::string attempt{};
  /// Also includes every attempt that owns a checkpoint's folder, and the newest of its rank. Only
  /// then are checkpoints of many shards complete.
  bool has_all_savers = false;
};

/// Returns those of `attempts` that belong to the sample. `checkpoints` are the names in the
/// experiment's folder of checkpoints. An id that is not an attempt's is always returned.
std::set<std::string, std::less<>> sample_of(const std::vector<std::string_view>& attempts,
                                             const std::vector<std::string>& checkpoints,
                                             const RankSample& sample);

}  // namespace waypost::store
