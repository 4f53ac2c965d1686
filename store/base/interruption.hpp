// Lets a command leave long work at Ctrl-C by unwinding the stack, so that its temporary files are
// removed. Loops that may run for long call `throw_if_interrupted`.
#pragma once

#include <atomic>

namespace waypost::store {

/// This is not a `std::exception`, because those are caught wherever one bad file or experiment
/// must not hold up the others.
struct Interrupted {
  int signal = 0;
};

/// A command's signal handler sets this. The library never does, so training code sees no
/// `Interrupted`.
inline std::atomic<int> interrupting_signal = 0;

inline void throw_if_interrupted() {
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): see above.
  if (const int signal = interrupting_signal.load(std::memory_order_relaxed))
    throw Interrupted{signal};
}

}  // namespace waypost::store
