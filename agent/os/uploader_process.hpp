// Runs `waypost upload` as a child process. Uploading in another process keeps libcurl out of
// training programs, and keeps a slow or crashing upload from touching them.
// run/upload_supervisor.hpp decides when to start one.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

namespace waypost::agent {

/// One uploader process. Its standard streams are one socket, and it treats the end of its input as
/// the end of the run, so it also finishes the upload after this process gets SIGKILL. Destroying
/// the object closes the socket, and neither waits for the uploader nor stops it.
class UploaderProcess {
 public:
  /// Starts `waypost upload` with these arguments. The program is sought beside this library, and
  /// then on PATH. The API key is passed in the environment. Throws `io` if it cannot be started.
  UploaderProcess(const std::vector<std::string>& arguments, const std::string& api_key);
  ~UploaderProcess();
  UploaderProcess(const UploaderProcess&) = delete;
  UploaderProcess& operator=(const UploaderProcess&) = delete;

  struct Result {
    bool timed_out = false;
    /// What the uploader printed, without the prefix "waypost: ".
    std::vector<std::string> lines;
  };

  /// Tells the uploader that the run is over, and waits for it. After `timeout` it gets SIGTERM,
  /// and three seconds later SIGKILL. Call this only once.
  Result finish(std::chrono::milliseconds timeout);

 private:
  /// Returns whether the process closed its end in time.
  bool read_until_closed(std::chrono::milliseconds timeout, std::string& output) const;

  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace waypost::agent
