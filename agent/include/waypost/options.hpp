#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/types.hpp>

namespace waypost {

/// What a run records by itself, without contacting anything. Each is on for a training run and off
/// for an evaluator, unless it is given here, or named in `WAYPOST_NO_CAPTURE`, or set by the
/// `COMET_AUTO_LOG_*` variable beside it. From `host` on, `_ENV_DETAILS` also switches them off.
struct Capture {
  static Capture nothing() {
    return {false, false, false, false, false, false, false, false, false, false, false, false};
  }

  /// `std::cout` and `std::cerr`, or Python's streams. `_OUTPUT_LOGGER`.
  std::optional<bool> output{};
  /// `_CLI_ARGUMENTS`.
  std::optional<bool> command{};
  /// Python's main script. `_CODE`.
  std::optional<bool> code{};
  /// The commit, branch and origin of the current directory. `_GIT_METADATA`.
  std::optional<bool> git{};
  /// Its uncommitted changes, which by default go wherever `code` and `git` do. `_GIT_PATCH`.
  std::optional<bool> git_patch{};
  /// `_ENV_HOST`.
  std::optional<bool> host{};
  /// Python's.
  std::optional<bool> packages{};
  /// Slurm's.
  std::optional<bool> job{};
  /// These four are the `sys.*` metrics. `_ENV_CPU`, which includes memory, `_ENV_GPU` and so on.
  std::optional<bool> cpu{};
  std::optional<bool> gpu{};
  std::optional<bool> disk{};
  std::optional<bool> network{};
};

/// What is left empty comes from the variable named beside it. Comet's variables may also be in
/// `.env` or `.comet.config`.
struct Options {
  /// `COMET_PROJECT_NAME`. An experiment stays in the project that it was created in.
  std::string project{};
  /// 32 to 50 letters and digits. `COMET_EXPERIMENT_KEY`, else a random one.
  std::string key{};
  /// `COMET_START_MODE`, else `get_or_create`.
  std::optional<Mode> mode{};
  /// Upload beside the run if an API key is configured. `COMET_START_ONLINE`, else true.
  std::optional<bool> online{};
  /// `WAYPOST_STORE`, else `COMET_OFFLINE_DIRECTORY`, else `.waypost` in the starting folder.
  std::filesystem::path store{};
  /// `COMET_WORKSPACE`.
  std::string workspace{};
  /// `COMET_START_EXPERIMENT_NAME`.
  std::string name{};
  /// `COMET_START_EXPERIMENT_TAGS`.
  std::vector<std::string> tags{};
  Role role = Role::training;
  /// Lets `get` accept a key that lives only on Comet, to be checked at upload. `WAYPOST_REMOTE`.
  std::optional<bool> remote{};
  /// `COMET_API_KEY`. It goes to the uploader alone, and is masked in whatever is logged.
  std::string api_key{};
  Capture capture{};

  /// Says that this launch's ranks train one model, so that they share an experiment even without
  /// a key. `MASTER_ADDR` implies it.
  bool distributed = false;
  /// In place of the launcher's.
  std::optional<int> rank{};
  /// In place of the environment's `RANK`, `WORLD_SIZE`, `MASTER_ADDR` and so on, for a program
  /// that forms its group of ranks in code.
  std::map<std::string, std::string> launcher_variables{};
  /// The `attempt()` of a run with this key whose process started this one as another rank. The new
  /// run is then of the same launch.
  std::string launched_by{};
  /// Without it, a start with no key never joins other ranks or its job's earlier run.
  bool joins = true;
  /// The `attempt()` of a run with this key, in any process, ended or not. The new run logs for it
  /// as a forked child would: in its launch and rank, with no say in the experiment's state.
  std::string on_behalf_of{};
  /// Gives it that say, to report a failure that came to light after the other's end.
  bool amends_end = false;
  /// A checkpoint is pruned once this many sound ones have continued from it, unless it is the
  /// best. 0 keeps all.
  std::size_t checkpoints_kept = 2;
  /// How long `flush`, `end` and a checkpoint wait for a disk that is failing or stalled.
  /// `WAYPOST_DISK_TIMEOUT` in seconds, else 90.
  std::optional<std::chrono::milliseconds> disk_timeout{};
  /// How long `end` waits for the uploader. `WAYPOST_UPLOAD_TIMEOUT` in seconds, else 30.
  std::optional<std::chrono::milliseconds> upload_timeout{};
  /// Leaves out the lines that say where the run is and how to upload it. Warnings still come.
  bool quiet = false;
  /// Takes each line instead of stderr. It is called from any thread, and must not call the run.
  std::function<void(std::string_view)> on_message{};
};

}  // namespace waypost
