// The small bar chart that `waypost show` prints beside each metric.
#pragma once

#include <string>

#include "store/read/experiment.hpp"

namespace waypost::cli {

/// Returns up to 13 bars, which keep a spike in either direction. A `!` stands for a NaN or an
/// infinity, and a dash for a series without numbers. This reads every point.
std::string sparkline_of(store::Experiment& experiment, const store::SeriesKey& key);

}  // namespace waypost::cli
