#include "uploader/ledger/ledger_state.hpp"

#include <algorithm>
#include <array>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

using store::Json;

constexpr std::array<const char*, 5> fate_names{"in_doubt", "acknowledged", "rejected", "unsent",
                                                "lost"};
constexpr std::size_t parts_an_entry = 250;

}  // namespace

const LedgerState::Points& LedgerState::points(const store::SeriesKey& series,
                                               const std::string& attempt) const {
  static const Points none;
  const auto attempts = points_.find(series);
  if (attempts == points_.end()) return none;
  const auto found = attempts->second.find(attempt);
  return found == attempts->second.end() ? none : found->second;
}

PointSet LedgerState::all_with(store::RangeSet Points::* fate) const {
  PointSet found;
  for (const auto& [series, attempts] : points_) {
    for (const auto& [attempt, known] : attempts) {
      if (!(known.*fate).empty()) found[series][attempt] = known.*fate;
    }
  }
  return found;
}

PointSet LedgerState::doubts() const {
  PointSet found = all_with(&Points::in_doubt);
  found.erase(output_series());
  return found;
}

std::string LedgerState::item(const std::string& id) const {
  const auto found = items_.find(id);
  return found == items_.end() ? "" : found->second;
}

std::int64_t LedgerState::number(const std::string& id) const {
  return store::parse_number<std::int64_t>(item(id)).value_or(0);
}

bool LedgerState::is_registered() const {
  const std::string registration = item(item::registration);
  return !registration.empty() && registration != registration_in_doubt;
}

std::vector<Json> LedgerState::entries_for(DeliveryStatus fate, const PointSet& points) {
  const char* const name = fate_names.at(static_cast<std::size_t>(fate));
  std::vector<Json> entries;
  std::size_t parts = 0;
  const auto add = [&](const store::SeriesKey& series, const std::string& attempt,
                       const store::RangeSet& records) {
    Json* ranges = nullptr;
    for (const store::Range& range : records.ranges()) {
      const bool needs_entry = parts++ % parts_an_entry == 0;
      if (needs_entry) entries.emplace_back();
      if (needs_entry || ranges == nullptr) {
        Json& list = entries.back()[name];
        list.push_back({series.name, series.context, series.rank, attempt, Json::array()});
        ranges = &list.back().back();
      }
      ranges->push_back({range.first, range.last});
    }
  };
  for (const auto& [series, attempts] : points) {
    for (const auto& [attempt, records] : attempts) add(series, attempt, records);
  }
  return entries;
}

std::vector<Json> LedgerState::entries_for(const LedgerValues& items) {
  std::vector<Json> entries;
  std::size_t parts = 0;
  for (const auto& [id, value] : items) {
    if (parts++ % parts_an_entry == 0) entries.emplace_back();
    entries.back()["items"][id] = value;
  }
  return entries;
}

void LedgerState::apply(DeliveryStatus fate, const store::SeriesKey& series,
                        const std::string& attempt, const store::RangeSet& records) {
  Points& known = points_[series][attempt];
  known.in_doubt.remove(records);
  known.rejected.remove(records);
  if (fate == DeliveryStatus::in_doubt) known.in_doubt.add(records);
  if (fate == DeliveryStatus::acknowledged) known.acknowledged.add(records);
  if (fate == DeliveryStatus::rejected) known.rejected.add(records);
  if (fate == DeliveryStatus::lost) known.acknowledged.remove(records);
}

void LedgerState::apply(const Json& entry) {
  try {
    for (const auto& [id, value] : entry.value("items", LedgerValues())) {
      items_[id] = value;
      if (value.empty()) items_.erase(id);
    }
    for (std::size_t fate = 0; fate < fate_names.size(); ++fate) {
      const auto list = entry.find(fate_names.at(fate));
      if (list == entry.end()) continue;
      for (const Json& slice : *list) {
        apply(static_cast<DeliveryStatus>(fate), {slice.at(0), slice.at(1), slice.at(2)},
              slice.at(3), store::ranges_from_json(slice.at(4)));
      }
    }
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::damaged, store::concat("a ledger's entry is malformed: ", error.what()));
  }
}

std::vector<Json> LedgerState::entries() const {
  std::vector<Json> entries = entries_for(items_);
  for (const auto& [fate, ranges] : {std::pair(DeliveryStatus::acknowledged, &Points::acknowledged),
                                     {DeliveryStatus::rejected, &Points::rejected},
                                     {DeliveryStatus::in_doubt, &Points::in_doubt}}) {
    std::ranges::move(entries_for(fate, all_with(ranges)), std::back_inserter(entries));
  }
  return entries;
}

void LedgerState::absorb(const LedgerState& other) {
  if (other.number(item::as_of) < number(item::taken_back)) return;
  for (const auto& [series, attempts] : other.points_) {
    for (const auto& [attempt, theirs] : attempts) {
      Points& ours = points_[series][attempt];
      ours.acknowledged.add(theirs.acknowledged);
      ours.in_doubt.add(theirs.in_doubt);
      ours.in_doubt.remove(ours.acknowledged);
    }
  }
  const auto age = [](const LedgerState& state) {
    return std::pair(state.number(item::newest), state.number(item::as_of));
  };
  const bool is_theirs_later = age(other) >= age(*this);
  for (const auto& [id, value] : other.items_) {
    const bool only_grows = id == item::repeated_points || id == item::repeated_output ||
                            id == item::foreign_reach || id == item::reach;
    if (id == item::marker || id == item::absorbed_marker) continue;
    const bool takes_theirs =
        only_grows ? other.number(id) > number(id)
                   : is_theirs_later || (!items_.contains(id) && id != item::foreign_is_fresh);
    if (takes_theirs) items_[id] = value;
  }
  // All that was sent under their marker is now known here.
  for (const char* id : {item::absorbed_marker, item::marker}) {
    if (other.items_.contains(id) && (is_theirs_later || !items_.contains(item::absorbed_marker))) {
      items_[item::absorbed_marker] = other.item(id);
    }
  }
}

void LedgerState::forget_markers() {
  items_.erase(item::marker);
  items_.erase(item::absorbed_marker);
}

}  // namespace waypost::uploader
