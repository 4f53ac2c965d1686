// Captures a C++ program's output by replacing the buffers of `std::cout`, `std::cerr` and
// `std::clog`. Taking over the file descriptors would catch `printf` too, but a crash's last words
// would then be lost in a pipe. That is left to `waypost run`, which outlives the crash. Python's
// streams are captured in python/waypost/_streams.py.
#pragma once

#include <utility>

namespace waypost::agent {

/// From this call on, what is written to those streams also goes to every run that captures output.
/// Later calls do nothing, and the original buffers are never put back.
void copy_standard_streams();

/// While one of these lives, what its thread prints is not copied to any run. Recording output can
/// warn, and a user's `on_message` can print that warning, which would otherwise come back to the
/// run while the run holds its console's lock.
class StreamCopyPause {
 public:
  StreamCopyPause() = default;
  ~StreamCopyPause() { is_paused = is_nested; }
  StreamCopyPause(const StreamCopyPause&) = delete;
  StreamCopyPause& operator=(const StreamCopyPause&) = delete;

  /// Whether this thread was already recording output.
  const bool is_nested = std::exchange(is_paused, true);

 private:
  inline static thread_local bool is_paused = false;
};

}  // namespace waypost::agent
