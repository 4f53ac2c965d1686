#pragma once

#include <atomic>
#include <functional>
#include <string_view>
#include <thread>

namespace waypost::cli {

/// Carries a child's output to one of this process's own streams, byte for byte, and shows it to
/// `record` first. The child writes to a terminal if that stream is one, and else to a pipe.
class OutputTee {
 public:
  /// Throws `io`.
  OutputTee(int destination, std::function<void(std::string_view)> record);
  /// Carries what is left. If a process that the child left behind still has the stream, `cat`
  /// takes over, so that it neither holds up the job nor dies of SIGPIPE.
  ~OutputTee();
  OutputTee(const OutputTee&) = delete;
  OutputTee& operator=(const OutputTee&) = delete;

  /// The child's end.
  [[nodiscard]] int entrance() const { return entrance_; }
  /// Once the child has its end.
  void start();
  void copy_window_size() const;

 private:
  bool open_terminal();
  void carry();
  [[nodiscard]] bool pass_on(std::string_view bytes) const;

  int destination_;
  std::function<void(std::string_view)> record_;
  int entrance_ = -1;
  std::atomic<int> exit_ = -1;
  std::atomic<bool> has_child_left_ = false;
  std::thread thread_;
};

}  // namespace waypost::cli
