// The first step of a start: merges the caller's `Options` with the environment, Comet's settings
// and the launcher's variables, and checks the result. attempt_placement.hpp is the next step.
//
// To add an option, add it to `Options` and to `RunConfig`, and for Python to `options_of` in
// python/run_binding.cpp and to `start` in python/waypost/_starting.py.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <waypost/options.hpp>

#include "agent/launch/launch.hpp"
#include "agent/start/repro_context.hpp"
#include "agent/start/wrapper_channel.hpp"
#include "store/config/destination.hpp"
#include "store/config/settings.hpp"
#include "store/index/store.hpp"

namespace waypost::agent {

/// Returns the store at `chosen`, or else the one that the settings name. If nothing names one, it
/// is `.waypost` in the folder from which the program was started, unless the current folder
/// already has a `.waypost`.
WAYPOST_API store::Store store_of_program(const Path& chosen, const store::Settings& settings);

/// A run's options, resolved and checked. A field without a comment is the field of `Options` that
/// has the same name. The constructor initializes later fields from earlier ones, so their order
/// matters.
struct RunConfig {
  /// `wrapper_id` is given only for the attempt of `waypost run` itself. Throws `invalid` for a bad
  /// option or setting. Construct it once for each start: it takes the next `ordinal`, and may
  /// claim folders in the store's `joins/`.
  RunConfig(const Options& options, const store::Settings& settings, std::string wrapper_id = {});

  [[nodiscard]] bool uploads() const { return online && missing_for_upload().empty(); }
  /// Names the setting without which `server` cannot be reached, or returns empty text.
  [[nodiscard]] std::string missing_for_upload() const;

  /// The id of the wrapper, if this is the wrapper's own attempt.
  std::string own_wrapper;
  /// The channel to the `waypost run` that this process is inside, if there is one.
  std::optional<WrapperChannel> channel;
  store::Store store;
  std::string project;
  std::string workspace;
  /// The key that was asked for, or empty. `AttemptPlacement::key` is the one that the run gets.
  std::string key;
  std::string name;
  std::vector<std::string> tags;
  Mode mode;
  Role role;
  bool online;
  /// The key that was given in code, or else the one in the settings.
  std::string api_key;
  store::ServerKind server = store::chosen_server_kind().value_or(store::ServerKind::comet);
  bool remote;
  bool joins;
  std::string launched_by;
  std::string on_behalf_of;
  bool amends_end;
  /// Every switch has a value.
  Capture capture;
  std::size_t checkpoints_kept;
  std::chrono::milliseconds disk_timeout;
  std::chrono::milliseconds upload_timeout;
  /// Set by `WAYPOST_FILESYSTEM`, for a filesystem whose type is misleading.
  std::optional<bool> is_local_filesystem;
  /// The size at which a journal is sealed. `WAYPOST_TEST_JOURNAL_BYTES` lowers it, so that the
  /// fault tests reach a seal without 16 MiB of records.
  std::size_t journal_bytes;
  LaunchInfo launch;
  /// How many training runs this process started before this one. It is empty for an evaluator, a
  /// helper and a wrapper.
  std::optional<int> ordinal;
  /// Set if this is the run that `waypost repro` set out to repeat or resume.
  std::optional<ReproContext> repro;

 private:
  /// Changes the key, the mode and the name as `waypost repro` asks.
  void apply_repro(const ReproContext& asked);
};

}  // namespace waypost::agent
