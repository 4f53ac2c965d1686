#pragma once

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

// Several copies of an experiment may be uploaded, in any order. Which of them may replace what.
namespace waypost::uploader {

/// When a training attempt was last seen, or 0. See `item::newest`.
std::int64_t last_trained_ms(const store::Experiment& experiment);

/// Whether a copy that was trained further has been sent, whose details must stay.
bool is_outdated(const store::Experiment& experiment, const LedgerState& ledger);

/// False for an outdated copy, for an evaluator's of what was trained elsewhere, and for one whose
/// training was pulled from Comet.
bool speaks_for_state(const store::Experiment& experiment, const LedgerState& ledger);

}  // namespace waypost::uploader
