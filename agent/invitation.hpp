#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <waypost/error.hpp>

#include "agent/launch.hpp"
#include "store/files.hpp"

// How `waypost run` and the programs inside it agree on one experiment. They meet in a folder under
// the store's `joins/`, which `WAYPOST_RUN` names, so it also works from the nodes that `srun`
// reaches.
namespace waypost::agent {

inline constexpr const char* invitation_variable = "WAYPOST_RUN";
inline constexpr const char* wrapped_command_variable = "WAYPOST_RUN_COMMAND";
/// Named so that it is masked where a program prints its environment.
inline constexpr const char* known_prints_variable = "WAYPOST_RUN_SECRETS";

/// Where the wrapper's attempt belongs, as the first program to start a run has decided.
struct Home {
  store::Path store;
  std::string key;
  bool online = true;
  bool has_name = false;
  /// Whether the wrapper is to go on recording the output.
  bool wants_output = true;
};

/// All of its calls throw `Error`.
struct Invitation {
  [[nodiscard]] std::string id() const { return folder.filename(); }

  /// The wrappers of one launch's ranks may each do this.
  void publish() const;
  /// Whether a training run is of the first launch. `own_key` is the one that it would have with no
  /// wrapper. With a key from the wrapper, the first start of each rank is, also after torchrun has
  /// restarted them.
  [[nodiscard]] bool is_first_launch(const std::string& own_key, bool is_keyless,
                                     const LaunchInfo& launch) const;
  [[nodiscard]] bool has_later_launches() const;
  /// Returns the first home that anyone proposed.
  [[nodiscard]] Home settle(const Home& proposed) const;
  [[nodiscard]] std::optional<Home> home() const;
  /// Says that the home's experiment exists, and has not refused the program.
  void confirm() const;
  [[nodiscard]] bool is_confirmed() const;

  /// An evaluator with another key adopts nothing, but the wrapper joins it if nobody else comes.
  void leave_card(const Home& visited) const;
  [[nodiscard]] std::optional<Home> visited() const;

  /// Has the wrapper mask these too, also in what it has recorded already, and waits up to five
  /// seconds for that, so that no upload comes first. They are `Redactor::prints`.
  void ask_to_mask(std::set<std::string> prints) const;
  [[nodiscard]] std::vector<std::string> prints_to_mask() const;
  void acknowledge_print(const std::string& print) const;

  store::Path folder;
  /// The wrapper's experiment.
  std::string key;
  /// It was given to `waypost run`, and so outranks `COMET_EXPERIMENT_KEY`.
  bool is_key_an_argument = false;
  /// Nobody named it: it is what the job was running before its requeue.
  bool is_requeued = false;
  /// Of the secrets that the wrapper masks anyway. They go by a variable, and not into the store.
  std::string known_prints{};
};

/// Empty outside `waypost run`, and where its folder cannot be seen.
std::optional<Invitation> find_invitation();

/// The key of the experiment that a start without one would now resume, or empty. A rank other than
/// 0, which may never start a run, gets that of rank 0's first.
WAYPOST_API std::string key_on_offer();

}  // namespace waypost::agent
