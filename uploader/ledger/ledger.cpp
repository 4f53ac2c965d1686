#include "uploader/ledger/ledger.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include <waypost/error.hpp>

#include "store/base/clock.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/masked_series.hpp"
#include "uploader/ledger/receipt.hpp"
#include "uploader/ledger/state_folder.hpp"

namespace waypost::uploader {
namespace {

/// Returns the folders that may hold a ledger for each server. The experiment's own is first.
std::vector<Path> ledger_places(const store::Experiment& experiment) {
  std::vector<Path> places{experiment.folder() / store::uploads_folder};
  const Path home = state_folder();
  if (!home.empty() && (::access(home.c_str(), X_OK) == 0 || errno == ENOENT)) {
    // Attempt ids are unique, so what is said of them holds for every copy of the experiment.
    const std::string hash = store::content_hash(experiment.creation().token).substr(0, 12);
    places.push_back(home / fallback_ledgers_folder / concat(experiment.key(), "-", hash));
  }
  return places;
}

}  // namespace

Ledger::Ledger(const store::Experiment& experiment, const std::string& server_id)
    : masks_(store::series_masks_of(experiment.history())) {
  for (const auto& [series, chunks] : experiment.history().series) series_.push_back(series);
  for (const Path& place : ledger_places(experiment)) folders_.emplace_back(place / server_id);
  load();
}

void Ledger::load() {
  std::vector<LedgerState> states;
  states.reserve(folders_.size());
  for (LedgerFolder& folder : folders_) states.push_back(folder.read());
  const auto latest = static_cast<std::size_t>(
      std::ranges::max_element(states, {}, &LedgerState::generation) - states.begin());
  for (std::size_t index = 0; index < states.size(); ++index) {
    // A lease that this ledger will not take over may still be in use.
    if (!folders_[index].is_released() && (index != latest || !folders_[index].is_writable()))
      states[index].forget_stamps();
  }
  latest_ = &folders_[latest];
  state_ = std::move(states[latest]);
  if (states.size() > 1) state_.merge(states[1 - latest]);
  match_masked_series();
}

void Ledger::match_masked_series() {
  store::SeriesMasks recorded;
  state_.rename_series([&](const store::SeriesKey& series) {
    recorded.add(series.name);
    recorded.add(series.context);
    // What went under a name that has been masked since is due again, under the mask.
    return store::masked_key(masks_, series) == series ? std::optional(series) : std::nullopt;
  });
  if (recorded.empty()) return;
  // A receipt has the masks of the secrets that only its sender knew.
  std::map<store::SeriesKey, store::SeriesKey> plain;
  for (const store::SeriesKey& series : series_)
    plain[store::masked_key(recorded, series)] = series;
  state_.rename_series([&](const store::SeriesKey& series) {
    return plain.contains(series) ? plain.at(series) : series;
  });
}

std::optional<std::string> Ledger::other_holder() const {
  for (const LedgerFolder* folder : writable_) {
    if (std::optional<std::string> holder = folder->other_holder()) return holder;
  }
  return std::nullopt;
}

std::optional<std::string> Ledger::acquire_lease() {
  if (has_lease_) return std::nullopt;
  writable_.clear();
  for (LedgerFolder& folder : folders_) {
    if (folder.is_writable()) writable_.push_back(&folder);
  }
  fault_ = writable_.empty() ? "the store is read-only" : "";
  for (LedgerFolder* folder : writable_) {
    load();
    if (std::optional<std::string> holder = other_holder()) return holder;
    try {
      const bool has_won = claim(*folder);
      // The last holder may have written more before it ended, or another may have come meanwhile.
      load();
      if (const std::optional<std::string> holder = other_holder(); holder || !has_won) {
        folder->withdraw();
        return holder.value_or("an unknown process");
      }
      allow_for_unrecorded_sends();
      begin_journal(*folder);
      has_lease_ = true;
      return std::nullopt;
    } catch (const Error& error) {
      folder->withdraw();
      if (fault_.empty()) fault_ = error.what();
    }
  }
  load();
  if (std::optional<std::string> holder = other_holder()) return holder;
  allow_for_unrecorded_sends();
  has_lease_ = true;
  return std::nullopt;
}

bool Ledger::claim(LedgerFolder& folder) {
  if (&folder != folders_.data()) make_state_folder(fallback_ledgers_folder);
  return folder.claim();
}

void Ledger::apply(const LedgerValues& values) {
  for (const Json& entry : LedgerState::entries_for(values)) state_.apply(entry);
}

void Ledger::allow_for_unrecorded_sends() {
  const bool is_cut_short = std::ranges::count(writable_, latest_) > 0 && latest_->is_cut_short();
  if (!is_cut_short && std::ranges::none_of(folders_, &LedgerFolder::is_damaged)) return;
  apply({state_.at_least(ledger_key::peer_watermark, unknown_watermark(store::now_ms())),
         {ledger_key::peer_sent_recently, "yes"}});
}

void Ledger::begin_journal(LedgerFolder& folder) {
  // The higher generation tells readers which of the two folders was written last.
  if (&folder != latest_) apply({state_.at_least(ledger_key::generation, state_.generation() + 1)});
  journal_ = folder.begin(state_);
  latest_ = held_ = &folder;
}

bool Ledger::try_move_to(LedgerFolder& folder) {
  try {
    if (claim(folder)) {
      begin_journal(folder);
      return true;
    }
  } catch (const Error& error) {
    if (fault_.empty()) fault_ = error.what();
  }
  folder.withdraw();
  return false;
}

template <typename Use>
void Ledger::write(const Use& use) {
  while (journal_) {
    try {
      use(*journal_);
      return;
    } catch (const Error& error) {
      if (held_ == writable_.front()) fault_ = error.what();
    }
    journal_.reset();
    LedgerFolder* const failed = std::exchange(held_, nullptr);
    // Nothing more may be sent unless readers can tell that the failed journal is incomplete.
    has_lease_ = failed->abandon();
    if (has_lease_ && failed != writable_.back()) try_move_to(*writable_.back());
  }
  throw_if_lease_is_lost();
}

void Ledger::throw_if_lease_is_lost() const {
  if (!has_lease_) throw Error(ErrorKind::io, concat("its ledger cannot be written: ", fault_));
}

void Ledger::release() noexcept {
  try {
    if (has_lease_) write([](LedgerJournal& journal) { journal.append_release(); });
  } catch (const std::exception&) {
    return;  // The lease is lost already. The next uploader finds this process gone, or silent.
  }
  journal_.reset();
  held_ = nullptr;
  has_lease_ = false;
}

void Ledger::check_lease() {
  // An uploader that starts now would write to the best folder that takes its ledger.
  bool is_taken = has_given_up_;
  for (const LedgerFolder* folder : writable_) {
    is_taken = is_taken || folder->has_changed_hands();
    if (folder == held_) break;
  }
  if (is_taken) throw Error(ErrorKind::io, "another uploader has taken over");
  throw_if_lease_is_lost();
}

void Ledger::add_entries(const std::vector<Json>& entries) {
  for (const Json& entry : entries) state_.apply(entry);
  write([&](LedgerJournal& journal) { journal.append(entries); });
}

void Ledger::record(DeliveryStatus status, const PointSet& points) {
  has_unsynced_intent_ = has_unsynced_intent_ || status == DeliveryStatus::in_doubt;
  add_entries(LedgerState::entries_for(status, points));
}

void Ledger::record(const LedgerValues& values) { add_entries(LedgerState::entries_for(values)); }

void Ledger::sync() {
  write([](LedgerJournal& journal) { journal.sync(); });
  has_unsynced_intent_ = false;
}

void Ledger::keep_alive() {
  write([&](LedgerJournal& journal) {
    journal.compact(state_);
    journal.append_heartbeat();
  });
}

void Ledger::compact_leftover() {
  // Below this size a journal reads in milliseconds, and sizing up the state would cost more.
  if (latest_->entry_bytes() < store::mebibyte || latest_->other_holder()) return;
  std::uint64_t state_bytes = 0;
  for (const Json& entry : state_.entries()) state_bytes += store::dump(entry).size();
  if (needs_compaction(latest_->entry_bytes(), state_bytes) && latest_->is_writable() &&
      !acquire_lease())
    release();
}

std::optional<std::string> Ledger::end_pass() {
  if (!has_lease_) {
    compact_leftover();
    return std::nullopt;
  }
  for (LedgerFolder* better : writable_) {
    LedgerFolder* const left = held_;
    if (better == left) break;
    if (!try_move_to(*better)) continue;
    if (left != nullptr) left->abandon();
    break;
  }
  write([&](LedgerJournal& journal) {
    journal.compact(state_);
    journal.close();
  });
  const bool is_in_best_place = held_ != nullptr && held_ == writable_.front();
  if (is_in_best_place || std::exchange(reported_place_, held_) == held_) return std::nullopt;
  if (held_ != nullptr) return concat("its ledger went to ", held_->path(), " (", fault_, ")");
  return concat(
      "its ledger could not be saved (", fault_,
      "), so the next upload may have to read the server back; to keep it, set XDG_STATE_HOME "
      "to a folder of your own that has room");
}

bool Ledger::is_in_doubt_on_disk(const PointSet& points) const {
  for (const auto& [series, attempts] : points) {
    for (auto [attempt, records] : attempts) {
      records.remove(state_.points(series, attempt).in_doubt);
      if (!records.empty()) return false;
    }
  }
  return !has_unsynced_intent_;
}

LedgerState Ledger::copy() const {
  LedgerState state = state_;
  if (!latest_->is_released()) state.forget_stamps();
  return state;
}

LedgerState read_ledger(const store::Experiment& experiment, const std::string& server_id) {
  LedgerState state = Ledger(experiment, server_id).copy();
  state.forget_placement();
  return state;
}

FallbackLedgers::FallbackLedgers() : folder_(state_folder() / fallback_ledgers_folder) {
  if (folder_.is_absolute() && ::access(folder_.c_str(), R_OK) == 0)
    names_ = store::list_folder(folder_);
}

std::vector<Path> FallbackLedgers::of(const std::string& key) const {
  std::vector<Path> folders;
  for (auto name = std::ranges::lower_bound(names_, key);
       name != names_.end() && name->starts_with(key + "-"); ++name)
    folders.push_back(folder_ / *name);
  return folders;
}

std::vector<std::string> servers_of(const store::Experiment& experiment) {
  std::set<std::string> servers;
  for (const Path& place : ledger_places(experiment)) {
    for (const std::string& name : store::list_folder(place)) {
      if (is_server_id(name)) servers.insert(name);
    }
  }
  return {servers.begin(), servers.end()};
}

}  // namespace waypost::uploader
