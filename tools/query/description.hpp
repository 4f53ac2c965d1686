// All that is known about one experiment except its points and its output, as one JSON object.
// `show --json` prints it, `show` lays it out as tables, and the viewer's Details and Files tabs
// read it. Scripts rely on its members, so they may be added to but not renamed.
#pragma once

#include "store/index/summary.hpp"

namespace waypost::query {

/// Returns the summary with its upload status, and with the others, details, checkpoints, files and
/// each attempt's parameters. Damage is listed under `problems`.
Json describe(store::Experiment& experiment, store::ScanDepth depth = store::ScanDepth::points);

}  // namespace waypost::query
