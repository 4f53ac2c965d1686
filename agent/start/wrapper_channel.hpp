#pragma once

#include <optional>
#include <string>
#include <vector>

#include <waypost/error.hpp>

#include "agent/launch/launch.hpp"
#include "store/base/files.hpp"

// How `waypost run` and the programs inside it agree on one experiment. They meet in a folder under
// the store's `joins/`, which `WAYPOST_RUN` names, so it also works from the nodes that `srun`
// reaches.
namespace waypost::agent {

inline constexpr const char* invitation_variable = "WAYPOST_RUN";
inline constexpr const char* wrapped_command_variable = "WAYPOST_RUN_COMMAND";
/// Named so that it is masked where a program prints its environment.
inline constexpr const char* known_prints_variable = "WAYPOST_RUN_SECRETS";

/// Where the wrapper's attempt belongs, as the first program to start a run has decided.
struct TargetExperiment {
  store::Path store;
  std::string key;
  bool online = true;
  bool has_name = false;
  /// Whether the wrapper is to go on recording the output.
  bool wants_output = true;
  /// The program has switched off something that the wrapper was recording, which must now go.
  bool clears_records = false;
  /// The first rank on the wrapper's node, if the program is distributed.
  std::optional<int> rank{};
};

/// All of its calls throw `Error`.
struct WrapperChannel {
  [[nodiscard]] std::string id() const { return folder.filename(); }

  /// The wrappers of one launch's ranks may each do this.
  void write_atomically() const;
  /// Whether a training run is of the first launch. `own_key` is the one that it would have with no
  /// wrapper. With a key from the wrapper, the first start of each rank is, also after torchrun has
  /// restarted them, and so is the same command after a crash.
  [[nodiscard]] bool is_first_launch(const std::string& own_key, bool is_keyless,
                                     const LaunchInfo& launch) const;
  /// Whether this process repeats the first launch's command, after that launch has crashed.
  [[nodiscard]] bool is_retried_by(const LaunchInfo& launch) const;
  [[nodiscard]] bool has_first_launch() const;
  [[nodiscard]] bool has_later_launches() const;
  /// Returns the first home that anyone proposed.
  [[nodiscard]] TargetExperiment settle(const TargetExperiment& proposed) const;
  [[nodiscard]] std::optional<TargetExperiment> home() const;
  /// Says that the home's experiment exists, and has not refused the program.
  void confirm() const;
  [[nodiscard]] bool is_confirmed() const;

  /// An evaluator with another key adopts nothing, but the wrapper joins it if nobody else comes.
  void leave_card(const TargetExperiment& visited) const;
  [[nodiscard]] std::optional<TargetExperiment> visited() const;

  /// Tells the wrappers on the other nodes of a launch where it logs, since their ranks may never
  /// start a run.
  void tell_other_nodes(const TargetExperiment& home) const;
  [[nodiscard]] std::optional<TargetExperiment> home_of_other_nodes() const;

  // A program asks the wrapper for something by making a folder, in which the wrapper answers. A
  // call that waits for the answer gives up after five seconds.

  /// Has the wrapper mask these too, also in what it has recorded already. They are
  /// `Redactor::fingerprints`, and only this user can read them. A start waits, so that no upload
  /// comes first.
  void ask_to_mask(std::vector<std::string> fingerprints, bool waits) const;
  [[nodiscard]] std::vector<std::string> fingerprints_to_mask() const;
  void acknowledge_fingerprint(const std::string& fingerprint) const;

  /// For a home that `clears_records`.
  void wait_until_cleared() const;
  void acknowledge_clearing() const;

  /// Whether a program has called `opt_out`. Other ranks often do while rank 0 tracks the job, so
  /// that does not count for the wrapper of rank 0.
  [[nodiscard]] bool has_opted_out(int wrapper_rank) const;
  void acknowledge_opt_out() const;

  store::Path folder;
  /// The wrapper's experiment.
  std::string key;
  /// It was given to `waypost run`, and so outranks `COMET_EXPERIMENT_KEY`.
  bool is_key_an_argument = false;
  /// Nobody named it: it is what the job was running before its requeue.
  bool is_requeued = false;
  /// Nobody named the wrapper's store, so a program may choose another.
  bool has_default_store = false;
  /// What the wrapper records until a program says otherwise.
  bool records_output = false;
  bool records_system = false;
  /// The wrapper was itself started as one rank's worker, so all its output is that rank's.
  bool wraps_one_rank = false;
  /// The wrapper's own launch identity, if it is one of several tasks.
  std::string siblings{};
  /// Of the secrets that the wrapper masks anyway. They go by a variable, and not into the store.
  std::string known_prints{};
};

/// Empty outside `waypost run`, and where its folder cannot be seen.
std::optional<WrapperChannel> find_invitation();

/// Tells the wrapper, if there is one, that this program has switched tracking off. Unless a run
/// starts after all, the wrapper then keeps nothing.
WAYPOST_API void opt_out();

/// Whether the user has named a store, by `WAYPOST_STORE` or by `waypost run --store`.
WAYPOST_API bool is_store_named();

/// The key of the experiment that a start without one would now resume, or empty. A rank other than
/// 0, which may never start a run, gets that of rank 0's first.
WAYPOST_API std::string resumable_key();

}  // namespace waypost::agent
