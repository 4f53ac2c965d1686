// Keeps the viewer's most recently used experiments open, because a page of charts asks for each
// experiment many times.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "store/base/mutex.hpp"
#include "store/read/experiment.hpp"

namespace waypost::ui {

/// Holds up to 16 experiments, with their files closed between calls. Any thread may call it.
class ExperimentCache {
 public:
  /// Calls `use` with the experiment, which is first opened again if its files have changed or it
  /// has problems. Calls for one experiment take turns, and `use` must not keep the reference.
  /// Throws what opening throws.
  void with(const Path& folder, const std::function<void(store::Experiment&)>& use);

 private:
  struct Slot {
    Path folder;
    store::Mutex mutex;
    std::optional<store::Experiment> experiment GUARDED_BY(mutex);
    std::uint64_t change_stamp GUARDED_BY(mutex) = 0;
    std::chrono::steady_clock::time_point opened GUARDED_BY(mutex);
  };

  /// Finds or adds the folder's slot. A slot that is evicted lasts until its last call ends.
  std::shared_ptr<Slot> slot_for(const Path& folder);

  store::Mutex mutex_;
  /// The most recently used slot comes first.
  std::list<std::shared_ptr<Slot>> slots_ GUARDED_BY(mutex_);
};

}  // namespace waypost::ui
