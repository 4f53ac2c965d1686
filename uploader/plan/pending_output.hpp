#pragma once

#include <span>
#include <vector>

#include "uploader/sync/sync_context.hpp"

// What the ledger knows of console output. Like a point, a piece that is sent twice may count
// twice.
namespace waypost::uploader {

/// `output` events.
using OutputChunks = std::vector<const store::HistoryEvent*>;
using SomePieces = std::span<const store::HistoryEvent* const>;

/// Whether it is output, other than a rank's copy of lines that its wrapper recorded too.
bool is_output_to_send(const store::HistoryEvent& event);

const LedgerState::Points& fate_of(const store::HistoryEvent& piece, const LedgerState& ledger);

/// Those that are not acknowledged, in order.
OutputChunks due_output(const store::Experiment& experiment, const LedgerState& ledger);

void record_output(const SyncContext& pass, DeliveryStatus fate, SomePieces pieces);

}  // namespace waypost::uploader
