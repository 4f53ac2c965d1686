#include "tools/ui/experiment_cache.hpp"

#include <algorithm>

#include "store/read/series_names.hpp"

namespace waypost::ui {

std::optional<store::LoggedFile> FilesByHash::find(const store::Experiment& experiment,
                                                   const std::string& hash) {
  std::optional<store::LoggedFile> found;
  const auto consider = [&](const store::HistoryEvent& event) {
    if (event.kind != store::EventKind::file) return;
    const std::string own = event.body().at("hash");
    records_.try_emplace(own, event.stored->attempt, event.number);
    if (!found && own == hash) found = store::logged_file(experiment, event);
  };
  // Only the records that are taken out of this set are read.
  store::RecordRanges known = experiment.records();
  if (const auto record = records_.find(hash); record != records_.end()) {
    const auto& [attempt, number] = record->second;
    known[attempt].remove({number, number});
    experiment.for_each_event(store::EventGroup::files, consider, known);
    if (found) return found;
  }
  experiment.for_each_event(store::EventGroup::files, consider, indexed_);
  indexed_ = experiment.records();
  // A redaction may have changed the hash of a file that was indexed.
  if (!found) experiment.for_each_event(store::EventGroup::files, consider);
  return found;
}

query::RunCurve RecentCurves::read(store::Experiment& experiment, const std::string& name,
                                   const query::CurveRequest& request) {
  constexpr std::size_t curves_max = 12;
  if (store::RecordRanges now = experiment.records(); now != records_) {
    records_ = std::move(now);
    curves_.clear();
  }
  const std::string id =
      store::dump({name, request.x, request.buckets, store::value_or_null(request.from),
                   store::value_or_null(request.to)});
  const auto known = std::ranges::find(curves_, id, [](const auto& one) { return one.first; });
  if (known != curves_.end()) return known->second;
  query::RunCurve curve = query::read_curve(
      experiment, store::find_series(experiment.history(), name, {}, {}), request);
  // Damage must be reported each time, and shows only when the points are read.
  if (experiment.problems().empty()) curves_.emplace_front(id, curve);
  if (curves_.size() > curves_max) curves_.pop_back();
  return curve;
}

std::shared_ptr<ExperimentCache::Slot> ExperimentCache::slot_for(const Path& folder) {
  constexpr std::size_t slots_max = 256;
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

void ExperimentCache::with(const Path& folder,
                           const std::function<void(store::Experiment&, DerivedData&)>& use) {
  const auto asked = std::chrono::steady_clock::now();
  const std::shared_ptr<Slot> slot = slot_for(folder);
  const store::MutexLock lock(slot->mutex);
  // An experiment that was read while this call waited is new enough, however fast its job logs.
  if (!slot->experiment || slot->read_at < asked) {
    slot->read_at = std::chrono::steady_clock::now();
    store::refresh_or_open(slot->experiment, folder);
  }
  use(*slot->experiment, slot->derived);
  slot->experiment->segments().close_files();
}

}  // namespace waypost::ui
