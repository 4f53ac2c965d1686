#include "tools/ui/experiment_cache.hpp"

#include <algorithm>

#include "store/base/change_stamp.hpp"

namespace waypost::ui {

std::shared_ptr<ExperimentCache::Slot> ExperimentCache::slot_for(const Path& folder) {
  constexpr std::size_t slots_max = 16;
  const store::MutexLock lock(mutex_);
  const auto found = std::ranges::find(slots_, folder, &Slot::folder);
  if (found != slots_.end()) {
    slots_.splice(slots_.begin(), slots_, found);
  } else {
    slots_.emplace_front(std::make_shared<Slot>())->folder = folder;
    if (slots_.size() > slots_max) slots_.pop_back();
  }
  return slots_.front();
}

void ExperimentCache::with(const Path& folder, const std::function<void(store::Experiment&)>& use) {
  const auto asked = std::chrono::steady_clock::now();
  const std::shared_ptr<Slot> slot = slot_for(folder);
  const store::MutexLock lock(slot->mutex);
  const std::uint64_t change_stamp = store::change_stamp_of(folder);
  // An experiment that was opened while this call waited is new enough, however fast its job logs.
  const bool is_current =
      slot->opened >= asked || (slot->change_stamp == change_stamp && slot->experiment &&
                                slot->experiment->problems().empty());
  if (!slot->experiment || !is_current) {
    slot->experiment.reset();
    slot->opened = std::chrono::steady_clock::now();
    slot->change_stamp = change_stamp;
    slot->experiment.emplace(folder);
  }
  use(*slot->experiment);
  slot->experiment->segments().close_files();
}

}  // namespace waypost::ui
