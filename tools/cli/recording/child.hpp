// Runs the program that `waypost run` wraps, and forwards signals to it. run.cpp records the run,
// and output_tee.hpp carries the program's output.
//
// The program stays in this process group, so the terminal and the shell treat it as they would
// without the wrapper. A signal to the whole group or job therefore reaches it directly, and must
// not be forwarded a second time. The kernel does not say to whom a signal was sent, so a sentinel
// finds out: a `cat` in the same group with all signals blocked. A signal that is also pending
// there was sent to the group.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace waypost::cli {

/// One wrapped program, which gets each signal exactly once.
class Child {
 public:
  /// Blocks the signals that `wait` will forward. Construct it before any other thread starts, so
  /// that all threads inherit the mask.
  Child();
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Starts the program, with `out` and `err` as its stdout and stderr. Returns 0, or the error
  /// number of a failed `exec`. Only the main thread may call this, because the kernel kills the
  /// program when the calling thread exits.
  int start(std::vector<std::string> arguments, std::vector<std::string> environment, int out,
            int err);
  /// Forwards signals until the program exits, and returns the status from `waitpid`. `on_signal`
  /// is called with each signal first.
  int wait(const std::function<void(int)>& on_signal);
  /// Kills this process with the signal, without a core dump, so that the shell sees how the
  /// program ended.
  [[noreturn]] static void die_of(int signal);

 private:
  /// Whether the program got this signal directly.
  bool has_reached_child(const siginfo_t& signal);
  /// Starts a fresh sentinel, since pending signals cannot be cleared from outside.
  void replace_sentinel();

  sigset_t watched_{};
  sigset_t original_mask_{};
  pid_t pid_ = -1;
  /// -1 if `cat` could not be started. Only the terminal's signals then count as the group's.
  pid_t sentinel_ = -1;
  int sentinel_input_ = -1;
  /// A bit for each signal that was pending in a sentinel, and that `wait` has not handled yet.
  std::uint64_t group_signals_ = 0;
};

}  // namespace waypost::cli
