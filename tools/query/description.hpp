#pragma once

#include "store/index/summary.hpp"

namespace waypost::query {

/// The object of `show --json`: the summary, and all else but the points and the output.
store::Json describe(store::Experiment& experiment, ScanDepth depth = ScanDepth::points);

}  // namespace waypost::query
