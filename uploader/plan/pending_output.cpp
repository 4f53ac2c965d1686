#include "uploader/plan/pending_output.hpp"

#include <algorithm>

namespace waypost::uploader {
namespace {

using Wanted = OutputCursor::Wanted;

bool may_have(Wanted wanted, const LedgerState::Points& status, store::Range records) {
  if (wanted == Wanted::acknowledged) return status.acknowledged.intersects(records);
  if (wanted == Wanted::rejected) return status.rejected.intersects(records);
  return !status.acknowledged.contains(records) && !status.rejected.contains(records) &&
         (wanted == Wanted::due || status.in_doubt.intersects(records));
}

const LedgerState::Points& status_of(const store::EventPage& page, const LedgerState& ledger) {
  return ledger.points(output_series(), page.blocks.front().block->attempt);
}

void add_chunks(const store::Experiment& experiment, const LedgerState& ledger, Wanted wanted,
                std::size_t page_index, OutputChunks& chunks) {
  const auto& pages = experiment.history().pages_of(store::EventGroup::output);
  const store::EventPage& page = pages[page_index];
  const LedgerState::Points& status = status_of(page, ledger);
  if (page.has_only_copies() || !may_have(wanted, status, page.records)) return;
  const bool is_first = page_index == 0 || pages[page_index - 1].attempt != page.attempt;
  std::uint64_t previous = is_first ? 0 : pages[page_index - 1].records.last;
  for (store::HistoryEvent& event : experiment.read(page)) {
    if (store::OutputEvent::decode(event.body()).is_copy) continue;
    store::Range range{event.number, event.number};
    const std::uint64_t after = std::exchange(previous, event.number);
    if (!may_have(wanted, status, range)) continue;
    // A range never spans missing or damaged records, which may yet arrive as output.
    if (experiment.problems().empty()) {
      const store::RangeSet& present = experiment.attempts()[page.attempt].records;
      range.first = std::max(after + 1, present.range_around(event.number).first);
    }
    chunks.push_back({std::move(event), range});
  }
}

}  // namespace

OutputCursor::OutputCursor(const store::Experiment& experiment, const LedgerState& ledger,
                           Wanted wanted)
    : experiment_(&experiment), ledger_(&ledger), wanted_(wanted) {}

OutputChunks OutputCursor::next() {
  constexpr std::size_t enough = 4000;
  const std::size_t pages = experiment_->history().pages_of(store::EventGroup::output).size();
  OutputChunks chunks;
  while (next_page_ < pages && chunks.size() < enough)
    add_chunks(*experiment_, *ledger_, wanted_, next_page_++, chunks);
  return chunks;
}

const LedgerState::Points& output_status(const OutputChunk& chunk, const LedgerState& ledger) {
  return ledger.points(output_series(), chunk.event.stored->attempt);
}

std::uint64_t count_due_output(const store::Experiment& experiment, const LedgerState& ledger) {
  const auto& pages = experiment.history().pages_of(store::EventGroup::output);
  std::uint64_t count = 0;
  for (std::size_t index = 0; index < pages.size(); ++index) {
    const store::EventPage& page = pages[index];
    const store::EventBlock& block = *page.blocks.front().block;
    // The index has the count of a page that is due whole, unless it may be the damaged one.
    if (page.blocks.size() == 1 && experiment.problems().empty() &&
        !status_of(page, ledger).acknowledged.intersects(page.records)) {
      count += block.count - std::min(block.count, block.copies);
      continue;
    }
    OutputChunks due;
    for (const Wanted wanted : {Wanted::due, Wanted::rejected})
      add_chunks(experiment, ledger, wanted, index, due);
    count += due.size();
  }
  return count;
}

std::uint64_t count_rejected_output(const store::Experiment& experiment,
                                    const LedgerState& ledger) {
  std::uint64_t count = 0;
  OutputCursor cursor(experiment, ledger, Wanted::rejected);
  while (const std::size_t more = cursor.next().size()) count += more;
  return count;
}

PointSet records_of(OutputSpan chunks) {
  PointSet records;
  for (const OutputChunk& chunk : chunks)
    records[output_series()][chunk.event.stored->attempt].add(chunk.range);
  return records;
}

}  // namespace waypost::uploader
