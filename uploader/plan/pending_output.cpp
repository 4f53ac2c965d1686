#include "uploader/plan/pending_output.hpp"

#include <algorithm>

namespace waypost::uploader {
namespace {

/// Like a point's range, a chunk's reaches back over the records that are not output.
store::Range range_of(const store::HistoryEvent& chunk, const store::Experiment& experiment) {
  if (!experiment.problems().empty()) return {chunk.number, chunk.number};
  store::Range range{experiment.attempts()[chunk.attempt].records.range_around(chunk.number).first,
                     chunk.number};
  const store::HistoryEvent* const first = experiment.history().events.data();
  for (const store::HistoryEvent* next = &chunk; next != first && next[-1].attempt == chunk.attempt;
       --next) {
    if (next[-1].kind == store::EventKind::output)
      return {std::max(range.first, next[-1].number + 1), range.last};
  }
  return range;
}

}  // namespace

bool is_output_to_send(const store::HistoryEvent& event) {
  return event.kind == store::EventKind::output && !store::OutputEvent::decode(event.body).is_copy;
}

const LedgerState::Points& output_status(const store::HistoryEvent& chunk,
                                         const LedgerState& ledger) {
  return ledger.points(output_series(), chunk.stored->attempt);
}

OutputChunks due_output(const store::Experiment& experiment, const LedgerState& ledger) {
  OutputChunks due;
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (is_output_to_send(event) &&
        !output_status(event, ledger).acknowledged.contains(event.number))
      due.push_back(&event);
  }
  return due;
}

PointSet records_of(OutputSpan chunks, const store::Experiment& experiment) {
  PointSet records;
  for (const store::HistoryEvent* chunk : chunks)
    records[output_series()][chunk->stored->attempt].add(range_of(*chunk, experiment));
  return records;
}

}  // namespace waypost::uploader
