#pragma once

#include <atomic>

// Lets a command leave long work at Ctrl-C by unwinding, so that its scratch files go with it.
namespace waypost::store {

/// No `std::exception`, since those are caught wherever one failure must hold up nothing else.
struct Interrupted {
  int signal = 0;
};

/// Set by a command's signal handler. The library never sets it.
inline std::atomic<int> interrupting_signal = 0;

inline void throw_if_interrupted() {
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): see above.
  if (const int signal = interrupting_signal.load(std::memory_order_relaxed))
    throw Interrupted{signal};
}

}  // namespace waypost::store
