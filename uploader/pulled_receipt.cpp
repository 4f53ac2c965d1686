#include "uploader/pulled_receipt.hpp"

#include <algorithm>

#include "store/clock.hpp"
#include "uploader/outgoing_files.hpp"
#include "uploader/receipt.hpp"
#include "uploader/run_state.hpp"

namespace waypost::uploader {

PulledReceipt::PulledReceipt(const store::Experiment* before, LedgerState ledger,
                             const Destination& destination)
    : ledger_(std::move(ledger)), server_(destination.id), is_new_(before == nullptr) {
  if (before != nullptr) due_before_ = due_items(*before);
}

Items PulledReceipt::due_items(const store::Experiment& experiment) const {
  Items items;
  for (const Detail& detail : due_details(experiment, ledger_))
    items[detail.id()] = detail.fingerprint();
  const OutgoingFiles files(experiment, ledger_, {.checkpoints = store::CheckpointChoice::all});
  for (const OutgoingFile& file : files.due(ledger_)) items.merge(file.items_when_acknowledged());
  if (is_state_due(experiment, ledger_)) items.merge(items_of_state(experiment));
  return items;
}

void PulledReceipt::leave_in(const store::Path& folder,
                             const std::vector<std::string>& pulled_attempts,
                             const Marker& marker) const {
  const store::Experiment experiment(folder);
  Items items = due_items(experiment);
  std::erase_if(items, [&](const auto& item) { return due_before_.contains(item.first); });
  items[item::newest] = std::to_string(std::max(marker.newest_ms, ledger_.number(item::newest)));
  items[item::as_of] = std::to_string(std::max(store::now_ms(), ledger_.number(item::as_of)));
  items[item::foreign_reach] = std::to_string(marker.reach());
  if (is_new_)
    items.merge(Items{{registration_item, registered_by_another}, {item::marker, marker.text}});

  PointSet points;
  for (const auto& [series, pieces] : experiment.history().series) {
    for (const store::Piece& piece : pieces) {
      const store::Attempt& attempt = experiment.attempts()[piece.attempt];
      if (std::ranges::count(pulled_attempts, attempt.id) > 0)
        points[series][attempt.id] = attempt.records;
    }
  }
  LedgerState state;
  for (const store::Json& entry : LedgerState::entries_for(items)) state.apply(entry);
  for (const store::Json& entry : LedgerState::entries_for(Fate::acknowledged, points))
    state.apply(entry);
  leave_receipt(folder, {experiment.key(), server_, std::move(state)});
}

}  // namespace waypost::uploader
