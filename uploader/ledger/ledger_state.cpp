#include "uploader/ledger/ledger_state.hpp"

#include <algorithm>
#include <array>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

/// The stored names, in the order of `DeliveryStatus`.
constexpr std::array<const char*, 5> status_names{"in_doubt", "acknowledged", "rejected", "unsent",
                                                  "lost"};
/// Keeps an entry well within the size of a record.
constexpr std::size_t parts_an_entry = 250;

using PointsByAttempt = std::map<std::string, LedgerState::Points>;

void merge_points(PointsByAttempt& known, const PointsByAttempt& other) {
  for (const auto& [attempt, theirs] : other) {
    LedgerState::Points& ours = known[attempt];
    ours.acknowledged.add(theirs.acknowledged);
    ours.in_doubt.add(theirs.in_doubt);
    ours.in_doubt.remove(ours.acknowledged);
    ours.rejected.add(theirs.rejected);
    ours.rejected.remove(ours.acknowledged);
    ours.rejected.remove(ours.in_doubt);
  }
}

}  // namespace

const LedgerState::Points& LedgerState::points(const store::SeriesKey& series,
                                               const std::string& attempt) const {
  static const Points none;
  const auto attempts = points_.find(series);
  if (attempts == points_.end()) return none;
  const auto found = attempts->second.find(attempt);
  return found == attempts->second.end() ? none : found->second;
}

PointSet LedgerState::all_with(store::RangeSet Points::* status) const {
  PointSet found;
  for (const auto& [series, attempts] : points_) {
    for (const auto& [attempt, known] : attempts) {
      if (!(known.*status).empty()) found[series][attempt] = known.*status;
    }
  }
  return found;
}

PointSet LedgerState::doubts() const {
  PointSet found = all_with(&Points::in_doubt);
  found.erase(output_series());
  return found;
}

std::string LedgerState::value(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "" : found->second;
}

std::int64_t LedgerState::number(const std::string& key) const {
  return store::parse_number<std::int64_t>(value(key)).value_or(0);
}

LedgerValues::value_type LedgerState::at_least(const char* key, std::int64_t least) const {
  return {key, std::to_string(std::max(least, number(key)))};
}

bool LedgerState::is_registered() const {
  return has(ledger_key::registration) && registration() != registration_in_doubt;
}

std::vector<Json> LedgerState::entries_for(DeliveryStatus status, const PointSet& points) {
  const char* const name = status_names.at(static_cast<std::size_t>(status));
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

std::vector<Json> LedgerState::entries_for(const LedgerValues& values) {
  std::vector<Json> entries;
  std::size_t parts = 0;
  for (const auto& [key, value] : values) {
    if (parts++ % parts_an_entry == 0) entries.emplace_back();
    entries.back()["items"][key] = value;
  }
  return entries;
}

void LedgerState::apply(DeliveryStatus status, const store::SeriesKey& series,
                        const std::string& attempt, const store::RangeSet& records) {
  Points& known = points_[series][attempt];
  known.in_doubt.remove(records);
  known.rejected.remove(records);
  if (status == DeliveryStatus::in_doubt) known.in_doubt.add(records);
  if (status == DeliveryStatus::acknowledged) known.acknowledged.add(records);
  if (status == DeliveryStatus::rejected) known.rejected.add(records);
  if (status == DeliveryStatus::lost) known.acknowledged.remove(records);
}

void LedgerState::apply(const Json& entry) {
  try {
    for (const auto& [key, value] : entry.value("items", LedgerValues())) {
      values_[key] = value;
      if (value.empty()) values_.erase(key);
    }
    for (std::size_t status = 0; status < status_names.size(); ++status) {
      const auto list = entry.find(status_names.at(status));
      if (list == entry.end()) continue;
      for (const Json& slice : *list) {
        apply(static_cast<DeliveryStatus>(status), {slice.at(0), slice.at(1), slice.at(2)},
              slice.at(3), store::ranges_from_json(slice.at(4)));
      }
    }
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::damaged, concat("a ledger's entry is malformed: ", error.what()));
  }
}

std::vector<Json> LedgerState::entries() const {
  std::vector<Json> entries = entries_for(values_);
  for (const auto& [status, ranges] :
       {std::pair(DeliveryStatus::acknowledged, &Points::acknowledged),
        {DeliveryStatus::rejected, &Points::rejected},
        {DeliveryStatus::in_doubt, &Points::in_doubt}}) {
    std::ranges::move(entries_for(status, all_with(ranges)), std::back_inserter(entries));
  }
  return entries;
}

void LedgerState::merge(const LedgerState& other) {
  if (other.generation() < number(ledger_key::revoked_at)) return;
  for (const auto& [series, attempts] : other.points_) merge_points(points_[series], attempts);
  // Of two ledgers, the later is the one that has seen later training, or else has stamped later.
  const auto age = [](const LedgerState& state) {
    return std::pair(state.last_trained_at(), state.generation());
  };
  const bool is_theirs_later = age(other) >= age(*this);
  for (const auto& [key, value] : other.values_) {
    const bool only_grows = key == ledger_key::repeated_points ||
                            key == ledger_key::repeated_output ||
                            key == ledger_key::peer_watermark || key == ledger_key::own_watermark;
    if (key == ledger_key::own_stamp || key == ledger_key::merged_stamp) continue;
    const bool takes_theirs =
        only_grows
            ? other.number(key) > number(key)
            : is_theirs_later || (!values_.contains(key) && key != ledger_key::peer_sent_recently);
    if (takes_theirs) values_[key] = value;
  }
  // All that was sent under the other ledger's stamp is now known here.
  for (const char* key : {ledger_key::merged_stamp, ledger_key::own_stamp}) {
    if (other.values_.contains(key) &&
        (is_theirs_later || !values_.contains(ledger_key::merged_stamp))) {
      values_[ledger_key::merged_stamp] = other.value(key);
    }
  }
}

void LedgerState::rename_series(
    const std::function<std::optional<store::SeriesKey>(const store::SeriesKey&)>& name_for) {
  for (auto& [series, attempts] : std::exchange(points_, {})) {
    const std::optional<store::SeriesKey> name = name_for(series);
    if (name && !points_.try_emplace(*name, std::move(attempts)).second)
      merge_points(points_[*name], attempts);
  }
}

void LedgerState::mask_names(const store::OutboundFilter& filter) {
  rename_series([&](const store::SeriesKey& series) { return filter.redact_name(series); });
  for (auto& [key, value] : std::exchange(values_, {}))
    values_[filter.redact_name(key)] = std::move(value);
}

void LedgerState::forget_stamps() {
  values_.erase(ledger_key::own_stamp);
  values_.erase(ledger_key::merged_stamp);
}

}  // namespace waypost::uploader
