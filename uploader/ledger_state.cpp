#include "uploader/ledger_state.hpp"

#include <algorithm>
#include <array>

namespace waypost::uploader {
namespace {

using store::Json;

constexpr std::array<const char*, 3> fate_names{"in_doubt", "acknowledged", "unsent"};
constexpr std::size_t parts_an_entry = 250;

}  // namespace

const LedgerState::Points* LedgerState::points(const store::SeriesKey& series,
                                               const std::string& attempt) const {
  const auto attempts = points_.find(series);
  if (attempts == points_.end()) return nullptr;
  const auto found = attempts->second.find(attempt);
  return found == attempts->second.end() ? nullptr : &found->second;
}

std::vector<Slice> LedgerState::doubts() const {
  std::vector<Slice> slices;
  for (const auto& [series, attempts] : points_) {
    for (const auto& [attempt, known] : attempts) {
      if (!known.in_doubt.empty()) slices.push_back({series, attempt, known.in_doubt});
    }
  }
  return slices;
}

std::string LedgerState::item(const std::string& id) const {
  const auto found = items_.find(id);
  return found == items_.end() ? "" : found->second;
}

std::vector<Json> LedgerState::entries_for(Fate fate, const std::vector<Slice>& slices) {
  const char* const name = fate_names.at(static_cast<std::size_t>(fate));
  std::vector<Json> entries;
  std::size_t parts = 0;
  for (const Slice& slice : slices) {
    Json* ranges = nullptr;
    for (const store::Range& range : slice.records.ranges()) {
      const bool needs_entry = parts++ % parts_an_entry == 0;
      if (needs_entry) entries.emplace_back();
      if (needs_entry || ranges == nullptr) {
        Json& list = entries.back()[name];
        list.push_back({slice.series.name, slice.series.context, slice.series.rank, slice.attempt,
                        Json::array()});
        ranges = &list.back().back();
      }
      ranges->push_back({range.first, range.last});
    }
  }
  return entries;
}

std::vector<Json> LedgerState::entries_for(const Items& items) {
  std::vector<Json> entries;
  std::size_t parts = 0;
  for (const auto& [id, value] : items) {
    if (parts++ % parts_an_entry == 0) entries.emplace_back();
    entries.back()["items"][id] = value;
  }
  return entries;
}

void LedgerState::apply(const Json& entry) {
  const Json items = entry.value("items", Json::object());
  for (const auto& [id, value] : items.items()) items_[id] = value;
  for (const Fate fate : {Fate::in_doubt, Fate::acknowledged, Fate::unsent}) {
    const auto list = entry.find(fate_names.at(static_cast<std::size_t>(fate)));
    if (list == entry.end()) continue;
    for (const Json& slice : *list) {
      Points& known = points_[{slice.at(0), slice.at(1), slice.at(2)}][slice.at(3)];
      for (const Json& pair : slice.at(4)) {
        const store::Range range{pair.at(0), pair.at(1)};
        if (fate == Fate::acknowledged) known.acknowledged.add(range);
        if (fate == Fate::in_doubt) {
          known.in_doubt.add(range);
        } else {
          known.in_doubt.remove(range);
        }
      }
    }
  }
}

std::vector<Json> LedgerState::entries() const {
  std::vector<Slice> acknowledged;
  for (const auto& [series, attempts] : points_) {
    for (const auto& [attempt, known] : attempts) {
      acknowledged.push_back({series, attempt, known.acknowledged});
    }
  }
  std::vector<Json> entries = entries_for(Fate::in_doubt, doubts());
  std::ranges::move(entries_for(Fate::acknowledged, acknowledged), std::back_inserter(entries));
  std::ranges::move(entries_for(items_), std::back_inserter(entries));
  return entries;
}

}  // namespace waypost::uploader
