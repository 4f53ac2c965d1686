#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

namespace waypost::cli {

/// Starts `cat` between two descriptors, and returns its pid, or -1. A deaf one blocks all signals.
pid_t start_cat(int input, int output, bool is_deaf);

/// A program that this process stands in for. It stays in this process group, so the terminal and
/// the shell treat it as they would alone, and it gets each signal once, whoever that was sent to.
class Child {
 public:
  /// From here on, this process holds back the signals that it will pass on.
  Child();
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Returns 0, or the error number of a failed `exec`. Only the main thread may call it.
  int start(std::vector<std::string> words, std::vector<std::string> environment, int out, int err);
  /// Returns the status of `waitpid`. `on_signal` is told of each signal that comes.
  int wait(const std::function<void(int)>& on_signal);
  /// Ends this process as the signal would have.
  [[noreturn]] static void die_of(int signal);

 private:
  bool has_reached_child(const siginfo_t& signal);
  void replace_witness();

  sigset_t watched_{};
  sigset_t original_mask_{};
  pid_t pid_ = -1;
  /// A deaf `cat` in this process group. A signal that it holds was sent to the group or the job.
  pid_t witness_ = -1;
  int witness_input_ = -1;
  /// A bit for each signal that a witness held, and this process has yet to take.
  unsigned long long witnessed_ = 0;
};

}  // namespace waypost::cli
