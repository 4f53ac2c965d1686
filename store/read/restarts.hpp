// Finds the launches that started over. A key may be used twice: a job trains again from the first
// step, perhaps with other parameters, where it could have resumed. Such launches are different
// runs, and the default view shows only one of them, so that no curve is spliced and no result
// stands beside another run's parameters. This is one step of building a `History`.
#pragma once

#include "store/read/history.hpp"

namespace waypost::store {

/// Sets `is_superseded` on the attempts that a restart displaces, fills `history.restarts`, and
/// adds messages to `history.diverged_launches`. The attempts must be in order and have their
/// states.
///
/// A launch starts over if it did not resume, and logs the experiment's main series again from
/// their first steps. docs/internals/store-format.md has the exact rule.
void apply_restarts(History& history, SegmentSet& segments);

}  // namespace waypost::store
