// Picks the points that `upload --thin` sends of a series that is longer than the server keeps. A
// server thins without regard to spikes, so this keeps the extremes.
#pragma once

#include <optional>
#include <set>

#include "store/read/experiment.hpp"

namespace waypost::uploader {

/// Records, by the index of their attempt and their number.
using SampledRecords = std::set<std::pair<std::uint32_t, std::uint64_t>>;

/// Picks at most `points_max` points of a series' default view: its first and last, its first NaN,
/// and the lowest and highest of each bucket of neighbours. Returns nothing if the series has no
/// more points than that. `points_max` must be at least 5.
///
/// As a series grows, its buckets merge in pairs, so an old point that was passed over is not
/// picked later.
std::optional<SampledRecords> thin(store::Experiment& experiment, const store::SeriesKey& series,
                                   std::size_t points_max);

}  // namespace waypost::uploader
