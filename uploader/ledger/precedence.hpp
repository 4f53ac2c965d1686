// Several copies of one experiment may be uploaded, in any order. Their points add up, but the
// state and the metadata replace each other on the server. These rules say which copy may replace
// them: the one that was trained furthest.
#pragma once

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// Returns when a training attempt of this copy was last seen, or 0 if it has none.
std::int64_t last_trained_ms(const store::Experiment& experiment);

/// Whether a copy that was trained further has been sent, so that its metadata must stay.
bool is_outdated(const store::Experiment& experiment, const LedgerState& ledger);

/// Whether this copy may tell the server that the run is going or has ended. An outdated copy may
/// not. Nor may an evaluator's copy of what was trained elsewhere, or one whose training was pulled
/// from the server.
bool may_set_state(const store::Experiment& experiment, const LedgerState& ledger);

}  // namespace waypost::uploader
