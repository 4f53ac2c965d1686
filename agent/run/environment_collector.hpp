// Records a run's environment, as far as `Capture` allows. The host, the command and the job are
// recorded at once. The git state and the system metrics come from a background thread, so that a
// start never waits for them. The facts themselves come from capture/host.hpp and from os/. Python
// adds its script and packages in python/waypost/_capture.py.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <waypost/options.hpp>

namespace waypost::agent {

class ActiveRun;

/// A failure to collect something is a warning, and never fails the run. The run must outlive the
/// collector.
class EnvironmentCollector {
 public:
  /// Starts collecting. Every switch of `capture` must have a value. `waypost run` passes its
  /// `wrapped_command`, and all but the system metrics is then held back until `finish`, because a
  /// program inside may yet switch it off.
  EnvironmentCollector(ActiveRun& run, const Capture& capture,
                       const std::optional<std::vector<std::string>>& wrapped_command = {});
  /// Discards what is held back. The thread is not joined, but it never touches the run again.
  ~EnvironmentCollector();
  EnvironmentCollector(const EnvironmentCollector&) = delete;
  EnvironmentCollector& operator=(const EnvironmentCollector&) = delete;

  /// Waits up to five seconds for git, records what was held back, and stops. Later calls do
  /// nothing.
  void finish();

 private:
  class SharedState;
  /// Shared with the thread, which is detached because a GPU driver or a dead file server can block
  /// it for good.
  std::shared_ptr<SharedState> state_;
};

}  // namespace waypost::agent
