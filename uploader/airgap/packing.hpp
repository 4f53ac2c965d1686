// Gets an experiment ready for a bundle. store/bundle/ writes the bundle itself, and this adds what
// needs a ledger: the receipts that keep the far side from sending anything twice, and the choice
// of `bundle --unsent`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/bundle/snapshot.hpp"
#include "uploader/servers/servers.hpp"

namespace waypost::uploader {

struct PackingOptions {
  store::CheckpointChoice checkpoints = store::CheckpointChoice::all;
  bool strips_names = false;
  bool sends_secrets = false;
  /// If set, leaves out what the chosen server has acknowledged, unless several could be meant.
  std::optional<LedgerChoice> unsent_to{};
};

struct Packed {
  store::ExperimentPackage package;
  /// The package's records, as an experiment in the temporary folder.
  Path folder;
  std::vector<std::string> problems;
  /// The names of the files that are left out for their secrets, by their paths in the experiment.
  std::map<std::string, std::string> secret_files;
};

/// Returns nothing if only what is unsent is wanted and nothing is, or if the experiment's program
/// switched tracking off. The result points into `scratch` and into the experiment's folder.
std::optional<Packed> pack(store::Experiment& experiment, const PackingOptions& options,
                           const store::TempFolder& scratch);

}  // namespace waypost::uploader
