#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/bundle/snapshot.hpp"

namespace waypost::uploader {

struct PackingOptions {
  store::CheckpointChoice checkpoints = store::CheckpointChoice::all;
  bool strips_names = false;
  bool sends_secrets = false;
  /// Leaves out what a server has acknowledged: this one, or else the only one with a ledger.
  std::optional<std::string> unsent_to{};
};

struct Packed {
  store::ExperimentPackage package;
  /// The parcel's records, as an experiment.
  store::Path folder;
  std::vector<std::string> problems;
  /// The names of the files that are left out for their secrets, by their paths in the experiment.
  std::map<std::string, std::string> secret_files;
};

/// Gets an experiment ready for a bundle, with what its ledgers know. Empty if only what is unsent
/// is wanted and nothing is, or if its program switched tracking off.
std::optional<Packed> pack(store::Experiment& experiment, const PackingOptions& options,
                           const store::TempFolder& scratch);

}  // namespace waypost::uploader
