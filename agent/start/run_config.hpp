#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <waypost/options.hpp>

#include "agent/launch/launch.hpp"
#include "agent/start/repro_context.hpp"
#include "agent/start/wrapper_channel.hpp"
#include "store/config/settings.hpp"
#include "store/read/store.hpp"

namespace waypost::agent {

/// The store that a program means by `chosen`. Where nothing names one, it is `.waypost` in the
/// folder from which the program was started, unless the current folder has one already.
WAYPOST_API store::Store store_of_program(const store::Path& chosen,
                                          const store::Settings& settings);

/// A run's options, with what they left open taken from the settings, and all of it checked.
struct RunConfig {
  /// Throws `invalid`. `wrapper_id` is for the attempt of `waypost run` itself.
  RunConfig(const Options& options, const store::Settings& settings, std::string wrapper_id = {});

  [[nodiscard]] bool uploads() const { return online && !api_key.empty(); }

  std::string own_wrapper;
  /// From the `waypost run` that this process is inside.
  std::optional<WrapperChannel> invitation;
  store::Store store;
  std::string project;
  std::string workspace;
  std::string key;
  std::string name;
  std::vector<std::string> tags;
  Mode mode;
  Role role;
  bool online;
  /// The one that was given in code, else that of the settings.
  std::string api_key;
  bool remote;
  bool joins;
  std::string launched_by;
  std::string on_behalf_of;
  bool amends_end;
  Capture capture;
  std::size_t checkpoints_kept;
  std::chrono::milliseconds disk_timeout;
  std::chrono::milliseconds upload_timeout;
  /// What `WAYPOST_FILESYSTEM` says, for a filesystem that is not what it seems.
  std::optional<bool> is_local_filesystem;
  /// `WAYPOST_TEST_JOURNAL_BYTES` lets the fault sweeps reach a seal without 16 MiB of records.
  std::size_t journal_bytes;
  LaunchInfo launch;
  /// How many training runs this process has started before. Empty for any other start.
  std::optional<int> ordinal;
  /// Set if this is the run that `waypost repro` has started.
  std::optional<ReproContext> repetition;

 private:
  void obey(const ReproContext& asked);
};

}  // namespace waypost::agent
