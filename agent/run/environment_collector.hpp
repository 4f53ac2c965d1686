#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <waypost/options.hpp>

namespace waypost::agent {

class ActiveRun;

/// Records a run's surroundings: the host, command and job at once, and on a thread of its own, so
/// that no start waits for them, the git state and the system metrics. Nothing here fails the run.
class EnvironmentCollector {
 public:
  /// For the command of a `waypost run`, the host, command, job and git state wait for `finish`,
  /// since the program may yet adopt the run and switch them off.
  EnvironmentCollector(ActiveRun& run, const Capture& capture,
                       const std::optional<std::vector<std::string>>& wrapped_command = {});
  /// After it, the thread does not touch the run.
  ~EnvironmentCollector();
  EnvironmentCollector(const EnvironmentCollector&) = delete;
  EnvironmentCollector& operator=(const EnvironmentCollector&) = delete;

  /// Gives git up to five seconds more, records what is waiting, and stops.
  void finish();

 private:
  class Work;
  /// Shared with the thread, which a driver or a dead server may hold up for good.
  std::shared_ptr<Work> work_;
};

}  // namespace waypost::agent
