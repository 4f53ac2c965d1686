#include "uploader/plan/pending_output.hpp"

#include <algorithm>

namespace waypost::uploader {
namespace {

/// It reaches back over the records that are not output, as a point's does.
store::Range range_of(const store::HistoryEvent& piece, const store::Experiment& experiment) {
  if (!experiment.problems().empty()) return {piece.number, piece.number};
  store::Range range{experiment.attempts()[piece.attempt].records.range_around(piece.number).first,
                     piece.number};
  const store::HistoryEvent* const first = experiment.history().events.data();
  for (const store::HistoryEvent* next = &piece; next != first && next[-1].attempt == piece.attempt;
       --next) {
    if (next[-1].kind == store::EventKind::output)
      return {std::max(range.first, next[-1].number + 1), range.last};
  }
  return range;
}

}  // namespace

bool is_output_to_send(const store::HistoryEvent& event) {
  return event.kind == store::EventKind::output && !event.body.value("copy", false);
}

const LedgerState::Points& fate_of(const store::HistoryEvent& piece, const LedgerState& ledger) {
  return ledger.points(output_series(), piece.stored->attempt);
}

OutputChunks due_output(const store::Experiment& experiment, const LedgerState& ledger) {
  OutputChunks due;
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (is_output_to_send(event) && !fate_of(event, ledger).acknowledged.contains(event.number))
      due.push_back(&event);
  }
  return due;
}

void record_output(const SyncContext& pass, DeliveryStatus fate, SomePieces pieces) {
  store::RecordRanges records;
  for (const store::HistoryEvent* piece : pieces)
    records[piece->stored->attempt].add(range_of(*piece, pass.experiment));
  if (!records.empty()) pass.ledger.record(fate, {{output_series(), records}});
}

}  // namespace waypost::uploader
