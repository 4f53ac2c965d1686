// The options of `waypost::start`. They are plain structs, meant for designated initializers, and
// every field has a default. A field that is left empty is taken from the environment or from
// Comet's settings files, so that one program can run unchanged on a laptop and on a cluster.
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

/// Selects what a run records by itself. Capture reads only the process, the machine and the local
/// repository, and contacts nothing. See docs/reference/capture.md.
///
/// A switch that is set here wins. An empty one is off if `WAYPOST_NO_CAPTURE` names it, and else
/// follows the variable `COMET_AUTO_LOG_*` whose suffix is given below. `_ENV_DETAILS=false` turns
/// off `host` and every switch after it. A switch that nothing sets is on for a training run, and
/// off for an evaluator.
struct Capture {
  /// Returns a value with every switch off.
  static Capture nothing() {
    return {false, false, false, false, false, false, false, false, false, false, false, false};
  }

  /// What the process prints to `std::cout`, `std::cerr` and `std::clog`, or to Python's streams.
  /// `_OUTPUT_LOGGER`.
  std::optional<bool> output{};
  /// The command line, its folder and the variables that `waypost repro` needs. `_CLI_ARGUMENTS`.
  std::optional<bool> command{};
  /// A copy of Python's main script. `_CODE`.
  std::optional<bool> code{};
  /// The commit, branch and origin of the repository around the current folder. `_GIT_METADATA`.
  std::optional<bool> git{};
  /// The repository's uncommitted changes. By default this is on only if both `code` and `git` are.
  /// `_GIT_PATCH`.
  std::optional<bool> git_patch{};
  /// The host's name and system, the user and the executable. `_ENV_HOST`.
  std::optional<bool> host{};
  /// The names and versions of the installed Python packages. A C++ program records none.
  std::optional<bool> packages{};
  /// The Slurm job's id, name, partition and resources.
  std::optional<bool> job{};
  /// The `sys.*` metrics of the processors and of memory, sampled every 30 s. `_ENV_CPU`.
  std::optional<bool> cpu{};
  /// The `sys.gpu.*` metrics of NVIDIA's GPUs. `_ENV_GPU`.
  std::optional<bool> gpu{};
  /// The `sys.disk.*` metrics. `_ENV_DISK`.
  std::optional<bool> disk{};
  /// The `sys.network.*` metrics. `_ENV_NETWORK`.
  std::optional<bool> network{};
};

/// Says which experiment to start, and how. An empty field is taken from the variable that its
/// comment names. Comet's variables may also be set in `.env` or `.comet.config`.
struct Options {
  /// The project of a new experiment. An existing one stays in the project that it was created in.
  /// `COMET_PROJECT_NAME`.
  std::string project{};
  /// Identifies the experiment, with 32 to 50 letters and digits. `COMET_EXPERIMENT_KEY`. With no
  /// key, the run gets a random one, or the one of its other ranks (see `joins`).
  std::string key{};
  /// What to do if the store has the key, or lacks it. `COMET_START_MODE`, else `get_or_create`.
  std::optional<Mode> mode{};
  /// Whether to upload while the run goes on, which also needs an API key. The run is stored in the
  /// same way in either case. `COMET_START_ONLINE`, else true.
  std::optional<bool> online{};
  /// The store's folder, which is created if need be. `WAYPOST_STORE`, else
  /// `COMET_OFFLINE_DIRECTORY`, else `.waypost` in the folder from which the program was started.
  std::filesystem::path store{};
  /// The workspace on Comet. `COMET_WORKSPACE`.
  std::string workspace{};
  /// The experiment's name for people, which need not be unique. `COMET_START_EXPERIMENT_NAME`.
  std::string name{};
  /// Tags to add to the experiment. `COMET_START_EXPERIMENT_TAGS`.
  std::vector<std::string> tags{};
  /// Use `evaluator` for a process that adds results to an experiment without training it.
  Role role = Role::training;
  /// Lets mode `get` accept a key that the store lacks, without asking Comet. The upload then
  /// checks that Comet has it. `WAYPOST_REMOTE`.
  std::optional<bool> remote{};
  /// Comet's API key. It is passed only to the uploader, is never stored, and is masked in whatever
  /// is logged. `COMET_API_KEY`.
  std::string api_key{};
  Capture capture{};

  /// Declares that this launch's ranks train one model, so that they share an experiment even
  /// without a key. The variable `MASTER_ADDR` implies this.
  bool distributed = false;
  /// This process's rank, in place of the one that the launcher gives.
  std::optional<int> rank{};
  /// Values that replace the environment's `RANK`, `WORLD_SIZE`, `MASTER_ADDR` and so on, for a
  /// program that forms its group of ranks in code.
  std::map<std::string, std::string> launcher_variables{};
  /// For a rank that another rank started as its child process: that parent's `Run::attempt()`. The
  /// new run then belongs to the parent's launch. Give the parent's `key` too.
  std::string launched_by{};
  /// If false, a start with no key never joins its launch's other ranks, and never resumes the run
  /// that its job had before a requeue.
  bool joins = true;
  /// The `Run::attempt()` of another run, which may be in any process and may have ended. The new
  /// run logs for that one as a forked child would: with its launch and rank, without capture, and
  /// without changing the experiment's state. Give that run's `key` too.
  std::string on_behalf_of{};
  /// With `on_behalf_of`, lets the new run's end count for the experiment's state. Use it to report
  /// a failure that came to light after the other run had ended.
  bool amends_end = false;
  /// A checkpoint is pruned once this many sound ones have continued from it, unless it is the
  /// best. 0 keeps all.
  std::size_t checkpoints_kept = 2;
  /// How long `flush`, `end` and a checkpoint wait for a disk that is failing or stalled.
  /// `WAYPOST_DISK_TIMEOUT` in seconds, else 90.
  std::optional<std::chrono::milliseconds> disk_timeout{};
  /// How long `end` waits for the uploader. `WAYPOST_UPLOAD_TIMEOUT` in seconds, else 30.
  std::optional<std::chrono::milliseconds> upload_timeout{};
  /// Leaves out the lines that say where the run is and how to upload it. Warnings are still shown.
  bool quiet = false;
  /// Receives each message in place of stderr, without a prefix or a line end. It may be called
  /// from any thread, also from several at once, and must not call the run.
  std::function<void(std::string_view)> on_message{};
};

}  // namespace waypost
