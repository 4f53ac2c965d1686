#pragma once

#include <memory>
#include <string>

#include "agent/os/uploader_process.hpp"
#include "agent/run/user_notifier.hpp"
#include "agent/start/attempt_placement.hpp"

namespace waypost::agent {

/// A run's dealings with the uploader, or with the lack of one. Nothing here fails the run.
class UploadSupervisor {
 public:
  /// Starts the uploader, for one rank of the launch, and does not wait for it.
  UploadSupervisor(const RunConfig& request, const AttemptPlacement& placement,
                   UserNotifier messages);

  /// After the run's last record: waits for the uploader, and says what is left and how to send it.
  void finish(bool is_stored_whole);

 private:
  void start_uploader();
  [[nodiscard]] std::string command_for_later() const;

  const RunConfig* request_;
  std::string key_;
  bool is_leader_;
  UserNotifier messages_;
  std::unique_ptr<UploaderProcess> uploader_;
};

}  // namespace waypost::agent
