#pragma once

#include <optional>
#include <string>

#include "store/files.hpp"

// How `waypost run` and the programs inside it agree on one experiment. They meet in a folder under
// the store's `joins/`, which `WAYPOST_RUN` names, so it also works from the nodes that `srun`
// reaches.
namespace waypost::agent {

inline constexpr const char* invitation_variable = "WAYPOST_RUN";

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
  /// wrapper, and so the same for all of its ranks.
  [[nodiscard]] bool is_first_launch(const std::string& own_key) const;
  [[nodiscard]] bool has_later_launches() const;
  /// Returns the first home that anyone proposed.
  [[nodiscard]] Home settle(const Home& proposed) const;
  [[nodiscard]] std::optional<Home> home() const;
  /// Says that the home's experiment exists, and has not refused the program.
  void confirm() const;
  [[nodiscard]] bool is_confirmed() const;

  store::Path folder;
  /// The wrapper's experiment.
  std::string key;
  /// It was given to `waypost run`, and so outranks `COMET_EXPERIMENT_KEY`.
  bool is_key_an_argument = false;
  /// Nobody named it: it is what the job was running before its requeue.
  bool is_requeued = false;
};

/// Empty outside `waypost run`, and where its folder cannot be seen.
std::optional<Invitation> find_invitation();

}  // namespace waypost::agent
