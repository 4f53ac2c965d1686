// Works out what each resume and rewind sets aside of the earlier launches. This is step 3 of "From
// records to an experiment" in docs/internals/store-format.md, and point_visibility.hpp applies its
// result to single points.
#pragma once

#include "store/read/history.hpp"

namespace waypost::store {

/// Fills `rewound_ranges`, `replays` and `rewinds`, and marks the attempts that a finished resume
/// has made obsolete. The events, the series and the attempts' states must be set.
void apply_rewinds(History& history);

}  // namespace waypost::store
