#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/scratch.hpp"
#include "store/snapshot.hpp"

namespace waypost::uploader {

struct PackingOptions {
  store::CheckpointChoice checkpoints = store::CheckpointChoice::all;
  bool strips_names = false;
  /// Leaves out what a server has acknowledged: this one, or else the only one with a ledger.
  std::optional<std::string> unsent_to{};
};

struct Packed {
  store::Parcel parcel;
  /// The parcel's records, as an experiment.
  store::Path folder;
  std::vector<std::string> problems;
  std::vector<std::string> files_with_names;
};

/// Gets an experiment ready for a bundle, with what its ledgers know. Empty if only what is unsent
/// is wanted, and nothing is.
std::optional<Packed> pack(store::Experiment& experiment, const PackingOptions& options,
                           const store::ScratchFolder& scratch);

}  // namespace waypost::uploader
