#pragma once

#include <optional>
#include <string>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// A workspace and a project on Comet. An empty name leaves the choice open.
struct Placement {
  /// The names that the experiment was started with.
  static Placement named_by(const store::Experiment& experiment);
  /// Where the ledger last saw the experiment on Comet, if it says.
  static std::optional<Placement> recorded_in(const LedgerState& ledger);
  /// Where Comet has the experiment, if its reply to a read of `metadata` says.
  static std::optional<Placement> shown_in(const store::Json& metadata);

  /// These names, with those of `fallback` in place of the empty ones.
  [[nodiscard]] Placement or_else(const Placement& fallback) const;
  /// Whether both give a name for the workspace, or for the project, and the two names differ.
  [[nodiscard]] bool contradicts(const Placement& other) const;
  /// Whether `on_comet` has every name that this gives. Comet respells names, so case and
  /// punctuation do not count.
  [[nodiscard]] bool is_met_by(const Placement& on_comet) const;
  /// For the ledger.
  [[nodiscard]] LedgerValues items() const;

  std::string workspace{};
  std::string project{};
};

/// Such as "the project 'lm' in the workspace 'lab'".
std::string describe(const Placement& placement);

}  // namespace waypost::uploader
