#pragma once

#include <optional>
#include <set>

#include "store/read/experiment.hpp"

namespace waypost::uploader {

/// Records, by the index of their attempt and their number.
using SampledRecords = std::set<std::pair<std::uint32_t, std::uint64_t>>;

/// At most `points_max` of a series' default view: its first and last points, its first NaN, and
/// the lowest and highest of each stretch. Empty if the series has no more than that.
///
/// As a series grows, its stretches merge in pairs, so no old point that was passed over is picked.
std::optional<SampledRecords> thin(store::Experiment& experiment, const store::SeriesKey& series,
                                   std::size_t points_max);

}  // namespace waypost::uploader
