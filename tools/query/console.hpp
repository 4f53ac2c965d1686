// An experiment's console output in reading order, for `waypost logs` and the viewer's Console tab.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

/// Restricts the output to one rank, or to one attempt by the number that `show` gives it.
struct OutputFilter {
  std::optional<int> rank{};
  std::optional<std::uint64_t> attempt{};
};

/// Returns the pages that hold the chosen output. A rank's copy of what its wrapper recorded is
/// included only if a rank or an attempt is chosen.
std::vector<const store::EventPage*> output_pages(const store::Experiment& experiment,
                                                  const OutputFilter& choice);

enum class Direction : std::uint8_t { forward, backward };

/// Gives `use` the chosen `output` events that are not among `known`, until it returns false. They
/// come launch by launch, with those of one launch's processes merged by time. It holds one page of
/// each process at a time, so the end of a long log is as quick to read as that of a short one.
void for_each_output(const store::Experiment& experiment, const OutputFilter& choice,
                     Direction direction, const store::RecordRanges& known,
                     const std::function<bool(const store::HistoryEvent&)>& use);

/// Counts all `output` events, copies included.
std::size_t count_output(const store::Experiment& experiment);

/// Returns about the last `bytes_max` of the output, as `{"pieces": [{"attempt", "rank", "stderr",
/// "text"}], "is_cut"}`. Throws `damaged`.
Json recent_output(const store::Experiment& experiment, std::size_t bytes_max);

}  // namespace waypost::query
