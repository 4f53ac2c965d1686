// Lets the ranks of a launch do one costly piece of work once, with no channel but the store. The
// first rank claims a folder in `joins/`, does the work and leaves the answer there, and the others
// wait for that. The folder is only a cache: a rank that cannot use it does the work itself.
#pragma once

#include <functional>

#include "agent/start/attempt_placement.hpp"

namespace waypost::agent {

/// Returns what `work` returns, in this process or in the first that asked the same `question`. It
/// waits for that process only while it is alive and its attempt keeps writing records. Meanwhile
/// it calls `while_waiting` now and then. Throws only what this process's own `work` throws.
Json shared_answer(const store::Store& store, const AttemptPlacement& self, const Json& question,
                   const std::function<Json()>& work, const std::function<void()>& while_waiting);

}  // namespace waypost::agent
