// A process-wide mutex for state that a forked child goes on using: the known secrets and the
// compiled patterns. Training code forks freely, as PyTorch's data loaders do, and a child that
// inherited an ordinary mutex from a thread that it does not have would wait for ever.
#pragma once

#include "store/base/mutex.hpp"

namespace waypost::store {

/// `fork` takes this mutex first, and both processes release it afterwards. Hold it only briefly,
/// and take no other lock under it.
extern Mutex fork_safe_mutex;

}  // namespace waypost::store
