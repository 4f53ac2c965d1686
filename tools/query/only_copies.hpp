// Finds what of an experiment exists only here, going by its ledgers, so that a command can refuse
// to delete the only copy of something.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

/// Each entry is a phrase such as "the checkpoint at step 300 (2.1 GiB)".
struct OnlyCopies {
  explicit OnlyCopies(store::Experiment& experiment);

  /// Deleting the experiment would lose these.
  std::vector<std::string> losses;
  /// The checkpoints among them, by their first folder.
  std::map<std::string, std::string> checkpoint_losses;
  /// No upload would send these, and a server has what took their place.
  std::vector<std::string> superseded;
};

}  // namespace waypost::query
