#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "store/read/store.hpp"

// Clean-up. Only proof deletes: nothing here touches an attempt that may still write.
namespace waypost::store {

struct GcTask {
  /// Such as "seal 000001-t0-9f2c41d07ab3.0001.journal".
  std::string description;
  /// Throws `Error`, having lost nothing.
  std::function<void()> run;
};

/// Seals the journals of attempts that are over, and removes their half-written files and the
/// checkpoints that a prune did not get to.
std::vector<GcTask> plan_recovery(const Experiment& experiment);

/// Merges the small databases of attempts that are over.
std::vector<GcTask> plan_compaction(const Experiment& experiment);

/// Removes what interrupted claims and deletions left in the store's own folder, and the places
/// where keyless starts met more than 60 days ago.
std::vector<GcTask> plan_store_cleanup(const Store& store);

/// Throws `invalid` unless every attempt is over or, with `trust_silence`, judged dead.
GcTask plan_deletion(const Experiment& experiment, bool trust_silence);

/// Reads every byte of the experiment against its checksum, and returns what is wrong.
std::vector<std::string> verify_experiment(Experiment& experiment);

}  // namespace waypost::store
