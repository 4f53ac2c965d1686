#pragma once

#include <string>

#include "store/read/experiment.hpp"

namespace waypost::cli {

/// Up to 13 bars, which keep a spike either way. A `!` stands where there is a NaN or an infinity.
std::string sparkline_of(store::Experiment& experiment, const store::SeriesKey& key);

}  // namespace waypost::cli
