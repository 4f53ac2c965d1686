// Lets a long command stop cleanly at Ctrl-C. The signal becomes an exception
// (store/base/interruption.hpp), so destructors remove the temporary files before main.cpp exits.
#pragma once

#include <csignal>

#include "store/base/interruption.hpp"

namespace waypost::cli {

/// Whether this process ignores the signal, as it does SIGHUP under `nohup`.
inline bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

/// Makes SIGINT, SIGTERM and SIGHUP cause the store's long operations to throw `Interrupted`. The
/// same signal a second time kills the process at once.
inline void unwind_at_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { store::interrupting_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  // Under `nohup` the work must go on.
  if (!is_ignored(SIGHUP)) sigaction(SIGHUP, &action, nullptr);
}

}  // namespace waypost::cli
