// Captures the output of the program that `waypost run` wraps, without changing what the user sees.
// run.cpp makes one tee for stdout and one for stderr, or one for both if they are the same file.
#pragma once

#include <atomic>
#include <functional>
#include <string_view>
#include <thread>

namespace waypost::cli {

/// Copies a child's output to one of this process's streams, byte for byte, on a thread of its own.
/// The child writes to a pseudo-terminal if that stream is a terminal, and otherwise to a pipe.
class OutputTee {
 public:
  /// `record` is called on the tee's thread with each block, before the block is written. Throws
  /// `io`.
  OutputTee(int destination, std::function<void(std::string_view)> record);
  /// Copies what is left. If a process that the child left behind still has the stream open, `cat`
  /// takes over, so that the process neither holds up the job nor dies of SIGPIPE.
  ~OutputTee();
  OutputTee(const OutputTee&) = delete;
  OutputTee& operator=(const OutputTee&) = delete;

  /// The descriptor to give the child. It is valid until `start`.
  [[nodiscard]] int child_fd() const { return child_fd_; }
  /// Begins copying, and closes this process's copy of `child_fd`. Call it once the child runs.
  void start();
  /// Gives the pseudo-terminal the size of the real one. It has no effect on a pipe.
  void copy_window_size() const;

 private:
  bool open_terminal();
  void copy_output();
  /// Writes to the destination, and returns false if its reader has gone. Other errors are ignored,
  /// since a full disk is no reason to stop the program.
  [[nodiscard]] bool forward(std::string_view bytes) const;

  int destination_;
  std::function<void(std::string_view)> record_;
  int child_fd_ = -1;
  /// The end that the thread reads. It is atomic because the thread may close it during a resize.
  std::atomic<int> parent_fd_ = -1;
  std::atomic<bool> has_child_exited_ = false;
  std::thread thread_;
};

}  // namespace waypost::cli
