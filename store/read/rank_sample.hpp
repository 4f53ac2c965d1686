// Lets one rank of a large job read a few ranks' files instead of a thousand's. All ranks of a
// launch record the same launch, rewinds and checkpoints, so a few of them answer most of what a
// start, a resume or a save asks. A sample cannot show that no rank did something. Pass a
// `RankSample` to `Experiment`. A job of up to four ranks is always read whole.
#pragma once

#include <cstdint>
#include <limits>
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
  /// Also includes every attempt with this number or a higher one. See `sample_from_launch`.
  std::uint64_t first_number = std::numeric_limits<std::uint64_t>::max();
};

struct Attempt;

/// Returns a sample that also has all ranks of the launch with this order and of the later ones.
/// `attempts` are those of an experiment that was read with `sample`.
RankSample sample_from_launch(RankSample sample, const std::vector<Attempt>& attempts,
                              std::size_t launch_order);

/// Returns those of `attempts` that belong to the sample. `checkpoints` are the names in the
/// experiment's folder of checkpoints. An id that is not an attempt's is always returned.
std::set<std::string, std::less<>> sample_of(const std::vector<std::string_view>& attempts,
                                             const std::vector<std::string>& checkpoints,
                                             const RankSample& sample);

}  // namespace waypost::store
