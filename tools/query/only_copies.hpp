// Finds what of an experiment exists only here, going by its ledgers, so that a command can refuse
// to delete the only copy of something.
#pragma once

#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

/// Each entry is a phrase such as "the checkpoint at step 300 (2.1 GiB)".
struct OnlyCopies {
  explicit OnlyCopies(store::Experiment& experiment);

  /// Deleting the experiment would lose these.
  std::vector<std::string> losses;
  /// No upload would send these, and a server has what took their place.
  std::vector<std::string> superseded;
};

}  // namespace waypost::query
