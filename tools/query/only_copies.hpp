// Finds what of an experiment exists only here, going by its ledgers, so that a command can refuse
// to delete the only copy of something.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::query {

/// Each entry is a phrase such as "the checkpoint at step 300 (2.1 GiB)".
struct OnlyCopies {
  /// `proof` says what it takes for a checkpoint to count as being on a server.
  explicit OnlyCopies(store::Experiment& experiment,
                      uploader::Proof proof = uploader::Proof::acknowledged);

  /// Deleting the experiment would lose these.
  std::vector<std::string> losses;
  /// The checkpoints among them, by their first folder.
  std::map<std::string, std::string> checkpoint_losses;
  /// No upload would send these, and a server has what took their place.
  std::vector<std::string> superseded;
};

/// Returns the large logged files that are here, and that `upload --verify` has found on a server
/// under every name that they were logged with. Code, configs and texts are left out, since `repro`
/// and `diff` need them, and a server may have only a masked form.
std::vector<store::FileDigest> verified_files(store::Experiment& experiment);

}  // namespace waypost::query
