#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

namespace waypost::agent {

/// A `waypost upload` beside this process, which is how logging code gets by without curl. It is
/// found beside the library, else on PATH. Its standard streams are one socket, and it takes the
/// end of that for the end of the run, so it also finishes up after a SIGKILL.
class UploaderProcess {
 public:
  /// Throws `io` if the program cannot be started.
  UploaderProcess(const std::vector<std::string>& arguments, const std::string& api_key);
  ~UploaderProcess();
  UploaderProcess(const UploaderProcess&) = delete;
  UploaderProcess& operator=(const UploaderProcess&) = delete;

  struct Result {
    bool timed_out = false;
    /// What it printed.
    std::vector<std::string> lines;
  };

  /// Tells it that the run is over, and waits. After `timeout` it is asked to stop, then made to.
  Result finish(std::chrono::milliseconds timeout);

 private:
  /// Returns whether the process closed its end in time.
  bool read_until_closed(std::chrono::milliseconds timeout, std::string& output) const;

  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace waypost::agent
