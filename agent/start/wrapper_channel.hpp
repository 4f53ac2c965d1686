// How `waypost run`, the wrapper, and the programs inside it agree on one experiment. They talk
// through a folder under the store's `joins/`, which `WAYPOST_RUN` names, so this also works from
// the other nodes that `srun` reaches. run/wrapper.hpp is the wrapper's side, and
// attempt_placement.cpp is the program's.
//
// Each message is a subfolder, which is created once and never changed:
//
//   first/, later/             the first training launch has started, and another one has
//   rankR-restartN/            a rank slot: this rank has had its first start
//   home/, confirmed/          the target experiment has been chosen, and it exists
//   visited/                   the fallback target
//   prints/FINGERPRINT/        a request to mask a secret
//   disabled/, rank-disabled/  a program has switched tracking off
//   clearing/                  the wrapper has deleted what the program switched off
//   opening/, deleting/        flags among the wrappers of one launch (run/wrapper_attempt.cpp)
//
// The wrapper polls ten times a second, and acknowledges a request by creating `done/` inside it. A
// program that waits for that gives up after five seconds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <waypost/error.hpp>

#include "agent/launch/launch.hpp"
#include "store/base/files.hpp"

namespace waypost::agent {

/// Holds the path of the channel's folder.
inline constexpr const char* channel_variable = "WAYPOST_RUN";
/// Holds `describe_start` of the wrapper's command as JSON, for `waypost repro`.
inline constexpr const char* wrapped_command_variable = "WAYPOST_RUN_COMMAND";
/// Holds the fingerprints of the secrets that the wrapper already masks. Its name makes it a secret
/// too, so it is masked where a program prints its environment.
inline constexpr const char* known_fingerprints_variable = "WAYPOST_RUN_SECRETS";

/// The experiment that the wrapper's attempt must move to, as the first run inside it has decided.
struct TargetExperiment {
  Path store;
  std::string key;
  /// Whether the program uploads. The wrapper uploads only if the program does.
  bool online = true;
  /// Whether the program has named the experiment, so that the wrapper must not.
  bool has_name = false;
  /// Whether the wrapper is to go on recording the output.
  bool wants_output = true;
  /// Whether the program has switched off something that the wrapper was recording, which the
  /// wrapper must then delete.
  bool clears_records = false;
  /// The first rank on the wrapper's node, if the program is distributed.
  std::optional<int> rank{};
};

/// The channel's folder, and what the wrapper has announced in it. Every call reads or writes that
/// folder, so any thread or process may make it, and it may throw `Error`.
struct WrapperChannel {
  /// Returns the wrapper's id, which the attempts of its launch record.
  [[nodiscard]] std::string id() const { return folder.filename(); }

  /// Creates the folder with the fields below, unless it exists. The wrappers of one launch's ranks
  /// share a channel, and each of them may call this.
  void create() const;
  /// Registers a training run's start, and returns whether it belongs to the wrapper's first
  /// launch. `own_key` is the key that the run would have without a wrapper. If the key comes from
  /// the wrapper, each rank's first start counts, also after torchrun has restarted the ranks, and
  /// so does the same command after a crash.
  [[nodiscard]] bool is_first_launch(const std::string& own_key, bool is_keyless,
                                     const LaunchInfo& launch) const;
  /// Whether this process repeats the first launch's command, after that launch has crashed.
  [[nodiscard]] bool is_retried_by(const LaunchInfo& launch) const;
  [[nodiscard]] bool has_first_launch() const;
  /// Whether a training run has started that is not of the first launch, as in a sweep.
  [[nodiscard]] bool has_later_launches() const;
  /// Proposes a target, and returns the first one that any process proposed.
  [[nodiscard]] TargetExperiment agree_on_target(const TargetExperiment& proposed) const;
  /// Returns the agreed target, or nothing if no run has proposed one.
  [[nodiscard]] std::optional<TargetExperiment> target() const;
  /// Tells the wrapper that the target exists and has accepted the program, so that it can move
  /// there.
  void confirm() const;
  [[nodiscard]] bool is_confirmed() const;

  /// Offers the experiment of an evaluator that has a key of its own. The wrapper moves there at
  /// its end, but only if no run has set a target. The first offer wins.
  void offer_fallback(const TargetExperiment& fallback) const;
  [[nodiscard]] std::optional<TargetExperiment> fallback() const;

  /// Tells the wrappers on the launch's other nodes which experiment it logs to, since their own
  /// ranks may never start a run.
  void announce_to_other_nodes(const TargetExperiment& target) const;
  [[nodiscard]] std::optional<TargetExperiment> target_of_other_nodes() const;

  /// Asks the wrapper to mask these secrets, also in what it has already recorded. They are given
  /// as `Redactor::fingerprints`, which only this user can read. A start `waits` for the wrapper,
  /// so that no upload can come first.
  void request_masking(std::vector<std::string> fingerprints, bool waits) const;
  /// Returns every fingerprint that was ever requested, acknowledged or not.
  [[nodiscard]] std::vector<std::string> fingerprints_to_mask() const;
  void acknowledge_fingerprint(const std::string& fingerprint) const;

  /// Waits for the wrapper to act on a target that has `clears_records`.
  void wait_until_cleared() const;
  void acknowledge_clearing() const;

  /// Whether a program has called `opt_out`. Other ranks often do so while rank 0 tracks the job,
  /// so their calls do not count for the wrapper of rank 0.
  [[nodiscard]] bool has_opted_out(int wrapper_rank) const;
  void acknowledge_opt_out() const;

  Path folder;
  /// The key of the experiment that the wrapper created or opened.
  std::string key;
  /// Whether `key` was given to `waypost run`, and so outranks `COMET_EXPERIMENT_KEY`.
  bool is_key_an_argument = false;
  /// Whether `key` is that of the run that the job had before its requeue, with no user naming it.
  bool is_requeued = false;
  /// Whether the user named no store, so that a program may choose another.
  bool has_default_store = false;
  /// What the wrapper records until a program says otherwise.
  bool records_output = false;
  bool records_system = false;
  /// Whether the wrapper was itself started as one rank's worker, so all its output is that rank's.
  bool wraps_one_rank = false;
  /// The wrapper's own launch identity, if it is one of several tasks.
  std::string siblings{};
  /// The value of `known_fingerprints_variable`. It is never written to the store.
  std::string known_fingerprints{};
};

/// Returns the channel to the wrapper around this process. There is none outside `waypost run`, or
/// on a node that cannot see the folder.
std::optional<WrapperChannel> find_wrapper_channel();

/// Tells the wrapper, if there is one, that this program has switched tracking off. Unless a run
/// starts after all, the wrapper then keeps nothing.
WAYPOST_API void opt_out();

/// Whether the user has named a store, by `WAYPOST_STORE` or by `waypost run --store`.
WAYPOST_API bool is_store_named();

/// Returns the key of the wrapper's experiment that a start with no key would now resume, or an
/// empty string. A rank other than 0, which may never start a run, gets the key of rank 0's first
/// run.
WAYPOST_API std::string resumable_key();

}  // namespace waypost::agent
