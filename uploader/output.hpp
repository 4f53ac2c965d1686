#pragma once

#include <vector>

#include "uploader/pace.hpp"
#include "uploader/pass.hpp"

// Console output. Like a point, a piece of it that is sent twice may count twice.
namespace waypost::uploader {

/// The `output` events that are not acknowledged, in order.
std::vector<const store::HistoryEvent*> due_output(const store::Experiment& experiment,
                                                   const LedgerState& ledger);

/// Acknowledges the pieces that Comet shows, because another ledger may have sent them.
Task<> find_delivered_output(const Pass& pass);

/// One batch at a time, so that a doubt is always about the last. Returns false if it stopped
/// because the pace allowed no more. Throws `Halt`.
Task<bool> send_output(const Pass& pass, Pace& pace);

}  // namespace waypost::uploader
