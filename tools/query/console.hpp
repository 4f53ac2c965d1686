#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

struct OutputChoice {
  std::optional<int> rank{};
  std::optional<std::uint64_t> attempt{};
};

/// The `output` events, launch by launch, with those of one launch's processes merged by time.
/// A rank's copy of what its wrapper recorded is given only if a rank or an attempt is chosen.
std::vector<const store::HistoryEvent*> output_events(const store::Experiment& experiment,
                                                      const OutputChoice& choice = {});

/// `{"pieces": [{"attempt", "rank", "stderr", "text"}], "is_cut"}`, of about the last `bytes_max`.
store::Json recent_output(const store::Experiment& experiment, std::size_t bytes_max);

}  // namespace waypost::query
