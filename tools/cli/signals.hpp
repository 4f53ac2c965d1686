#pragma once

#include <csignal>

#include "store/base/interruption.hpp"

namespace waypost::cli {

/// From now on, the first SIGINT, SIGTERM or SIGHUP makes the store's long work throw
/// `Interrupted`.
inline void unwind_at_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { store::interrupting_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  // Under `nohup` the work must go on.
  struct sigaction before{};
  sigaction(SIGHUP, nullptr, &before);
  if (before.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

}  // namespace waypost::cli
