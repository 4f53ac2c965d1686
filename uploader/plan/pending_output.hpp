// Decides which console output a server still lacks. Output has no ids on a server, so a chunk that
// is sent twice shows twice, and the ledger tracks chunks by record as it does points.
#pragma once

#include <span>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// An `output` event, other than a rank's copy of lines that its wrapper recorded too. It points
/// into the experiment.
struct OutputChunk {
  store::HistoryEvent event;
  /// The range under which the ledger keeps it. Like a point's, it reaches back over the records
  /// that are not output.
  store::Range range;
};

using OutputChunks = std::vector<OutputChunk>;
using OutputSpan = std::span<const OutputChunk>;

/// Goes through the output in the order of attempts and then by number, and unpacks only the pages
/// that may hold a wanted chunk. The experiment and the ledger must outlive it.
class OutputCursor {
 public:
  /// `due` means neither acknowledged nor rejected.
  enum class Wanted : std::uint8_t { due, in_doubt, acknowledged, rejected };

  OutputCursor(const store::Experiment& experiment, const LedgerState& ledger, Wanted wanted);

  /// Returns the next few thousand chunks, or none at the end.
  OutputChunks next();

 private:
  const store::Experiment* experiment_;
  const LedgerState* ledger_;
  Wanted wanted_;
  std::size_t next_page_ = 0;
};

/// Returns what the ledger knows of the output of the chunk's attempt.
const LedgerState::Points& output_status(const OutputChunk& chunk, const LedgerState& ledger);

/// Counts the chunks that are not acknowledged.
std::uint64_t count_due_output(const store::Experiment& experiment, const LedgerState& ledger);
/// Counts those of them that the server has rejected.
std::uint64_t count_rejected_output(const store::Experiment& experiment, const LedgerState& ledger);

/// Returns the records of these chunks, in the form that `Ledger::record` takes.
PointSet records_of(OutputSpan chunks);

}  // namespace waypost::uploader
