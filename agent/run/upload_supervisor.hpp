// Decides whether a run starts an uploader (os/uploader_process.hpp), and tells the user at the end
// what was uploaded or how to upload it later. The run and the uploader share only the store's
// files.
#pragma once

#include <memory>
#include <string>

#include "agent/os/uploader_process.hpp"
#include "agent/run/user_notifier.hpp"
#include "agent/start/attempt_placement.hpp"

namespace waypost::agent {

/// An uploader that fails causes a warning, and never fails the run. `config` must outlive the
/// object.
class UploadSupervisor {
 public:
  /// Starts an uploader if the run is online, has the settings for its server and is its launch's
  /// leader. It does not wait for the uploader.
  UploadSupervisor(const RunConfig& config, const AttemptPlacement& placement,
                   UserNotifier notifier);

  /// Waits for the uploader up to the upload timeout, and prints its report. Call it once, after
  /// the run's last record. `is_stored_whole` says whether the writer closed without an error.
  void finish(bool is_stored_whole);

 private:
  void start_uploader();

  const RunConfig* config_;
  std::string key_;
  bool is_leader_;
  UserNotifier notifier_;
  std::unique_ptr<UploaderProcess> uploader_;
};

}  // namespace waypost::agent
