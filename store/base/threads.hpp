// Starts Waypost's background threads, which live inside the user's program and must not disturb
// it. Locks are in mutex.hpp.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace waypost::store {

/// Starts a thread that has all signals blocked, so that they reach the program's own threads. The
/// caller must join or detach it.
inline std::thread start_thread_without_signals(std::function<void()> work) {
  struct SignalsBlocked {
    sigset_t before{};
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  };
  const SignalsBlocked blocked;
  return std::thread(std::move(work));
}

}  // namespace waypost::store
