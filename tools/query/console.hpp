// An experiment's console output in reading order, for `waypost logs` and the viewer's Console tab.
#pragma once

#include <optional>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

/// Restricts the output to one rank, or to one attempt by the number that `show` gives it.
struct OutputFilter {
  std::optional<int> rank{};
  std::optional<std::uint64_t> attempt{};
};

/// Returns the `output` events launch by launch, with those of one launch's processes merged by
/// time. A rank's copy of what its wrapper recorded is included only if a rank or an attempt is
/// chosen. The pointers last as long as the experiment.
std::vector<const store::HistoryEvent*> output_events(const store::Experiment& experiment,
                                                      const OutputFilter& choice = {});

/// Returns about the last `bytes_max` of the output, as `{"pieces": [{"attempt", "rank", "stderr",
/// "text"}], "is_cut"}`. Throws `damaged`.
Json recent_output(const store::Experiment& experiment, std::size_t bytes_max);

}  // namespace waypost::query
