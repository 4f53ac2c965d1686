// Decides whether a server must be told that a run is going or has ended, and with what error.
// sync/state_sender.hpp tells it.
#pragma once

#include <string>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// The "other" or tag that holds the state of a run that is or was `unknown`, which no server has.
inline constexpr const char* state_name = "waypost_state";

/// Whether the run has certainly ended. Silence is no proof, so a run that is only presumed dead
/// has not.
bool has_ended(const store::Experiment& experiment);

inline bool is_crash(State state) { return state == State::failed || state == State::dead; }

/// Returns the error to show on the server. A run that finished normally has none.
std::string error_of(const store::ExperimentStatus& status);

/// Returns what the ledger keeps under `ledger_key::state` once the server knows the present state.
/// The value changes when a resumed run ends anew.
std::string state_fingerprint(const store::Experiment& experiment);

/// Whether this copy may set the state, and the server has not acknowledged the present one.
bool is_state_due(const store::Experiment& experiment, const LedgerState& ledger);

}  // namespace waypost::uploader
