// Where a server keeps a run: a workspace and a project. plan/routing.hpp decides which placement
// an experiment gets.
#pragma once

#include <optional>
#include <string>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// An empty name leaves the choice open.
struct Placement {
  /// Returns the names that the experiment was started with.
  static Placement named_by(const store::Experiment& experiment);
  /// Returns where the ledger last saw the run on the server, if it says.
  static std::optional<Placement> recorded_in(const LedgerState& ledger);
  /// Reads `workspaceName` and `projectName`, the form in which the ledger stores a placement.
  static std::optional<Placement> from_json(const Json& metadata);

  /// Returns these names, with those of `fallback` in place of the empty ones.
  [[nodiscard]] Placement or_else(const Placement& fallback) const;
  /// Whether both give a name for the workspace, or for the project, and the two names differ.
  [[nodiscard]] bool contradicts(const Placement& other) const;
  /// Whether `actual` has every name that this placement gives. A server may respell names, so case
  /// and punctuation do not count.
  [[nodiscard]] bool is_met_by(const Placement& actual) const;
  /// Returns the values that `recorded_in` reads.
  [[nodiscard]] LedgerValues ledger_values() const;

  std::string workspace{};
  std::string project{};
};

/// Returns a phrase such as "the project 'lm' in the workspace 'lab'".
std::string describe(const Placement& placement);

}  // namespace waypost::uploader
