#pragma once

#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

/// What of an experiment no server has, going by its ledgers. Each entry is a phrase such as
/// "the checkpoint at step 300 (2.1 GiB)".
struct OnlyCopies {
  explicit OnlyCopies(store::Experiment& experiment);

  /// Deleting the experiment would lose these.
  std::vector<std::string> losses;
  /// No upload would send these, and a server has what took their place.
  std::vector<std::string> superseded;
};

}  // namespace waypost::query
