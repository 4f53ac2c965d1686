// Decides which console output a server still lacks. Output has no ids on a server, so a chunk that
// is sent twice shows twice, and the ledger tracks chunks by record as it does points.
#pragma once

#include <span>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// Events of the kind `output`, in the order of `History::events`. They point into the experiment.
using OutputChunks = std::vector<const store::HistoryEvent*>;
using OutputSpan = std::span<const store::HistoryEvent* const>;

/// Whether the event is output, other than a rank's copy of lines that its wrapper recorded too.
bool is_output_to_send(const store::HistoryEvent& event);

/// Returns what the ledger knows of the output of the chunk's attempt.
const LedgerState::Points& output_status(const store::HistoryEvent& chunk,
                                         const LedgerState& ledger);

/// Returns the chunks that are not acknowledged.
OutputChunks due_output(const store::Experiment& experiment, const LedgerState& ledger);

/// Returns the records of these chunks, in the form that `Ledger::record` takes.
PointSet records_of(OutputSpan chunks, const store::Experiment& experiment);

}  // namespace waypost::uploader
