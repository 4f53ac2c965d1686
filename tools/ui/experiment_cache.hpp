#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "store/read/experiment.hpp"

namespace waypost::ui {

/// The last few that were asked for, since a page of charts asks for each one many times. Any
/// thread may call it.
class ExperimentCache {
 public:
  /// Opens it again if it has changed, and lends it to one call at a time.
  void with(const store::Path& folder, const std::function<void(store::Experiment&)>& use);

 private:
  struct Slot {
    store::Path folder;
    std::mutex mutex;
    std::optional<store::Experiment> experiment;
    std::uint64_t fingerprint = 0;
    std::chrono::steady_clock::time_point opened;
  };

  std::shared_ptr<Slot> slot_for(const store::Path& folder);

  std::mutex mutex_;
  /// The one that was used last is first.
  std::list<std::shared_ptr<Slot>> slots_;
};

}  // namespace waypost::ui
