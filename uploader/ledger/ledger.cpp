#include "uploader/ledger/ledger.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include <waypost/error.hpp>

#include "store/base/check.hpp"
#include "store/base/clock.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "store/format/journal_scanner.hpp"
#include "uploader/ledger/receipt.hpp"
#include "uploader/ledger/state_folder.hpp"

namespace waypost::uploader {
namespace {

constexpr std::string_view claim_document = "claim.json";

/// Whether the folder can be written to or, if it is not there yet, created.
bool is_writable(Path folder) {
  while (::access(folder.c_str(), F_OK) != 0 && folder.has_relative_path())
    folder = folder.parent_path();
  return ::access(folder.c_str(), W_OK) == 0;
}

/// Returns the folders that may hold a ledger for each server. The one to write in is first.
std::vector<Path> ledger_places(const store::Experiment& experiment) {
  std::vector<Path> places{experiment.folder() / store::uploads_folder};
  const Path home = state_folder();
  const bool is_read_only = !is_writable(places[0]);
  if (!home.empty() && (is_read_only ? is_writable(home) : ::access(home.c_str(), X_OK) == 0)) {
    // Attempt ids are unique, so what is said of them holds for every copy of the experiment.
    const std::string hash = store::content_hash(experiment.creation().token).substr(0, 12);
    places.push_back(home / fallback_ledgers_folder / concat(experiment.key(), "-", hash));
  }
  if (is_read_only) std::ranges::reverse(places);
  return places;
}

/// The uploader that claimed a lease's folder.
struct Holder {
  std::string description;
  std::int64_t claimed_ms = 0;
  bool is_gone = false;
  /// False if this folder is a copy of the one that the uploader claimed.
  bool was_here = false;
};

/// Identifies a folder by the hash of its path, since a store may hold no absolute path.
std::string place_of(const Path& lease) { return store::content_hash(lease.native()); }

Holder holder_of(const Path& lease) {
  try {
    const Json claim = store::read_document(lease / claim_document);
    const store::ProcessIdentity process = store::process_from_json(claim.at("process"));
    return {.description = concat("process ", process.pid, " on ", claim.value("host", "")),
            .claimed_ms = claim.at("time"),
            .is_gone = liveness_of(process) == store::Liveness::gone,
            .was_here = claim.value("place", "") == place_of(lease)};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format) throw;
    return {.description = "an unknown process"};
  }
}

}  // namespace

Ledger::Ledger(const store::Experiment& experiment, const std::string& server_id) {
  for (const Path& place : ledger_places(experiment)) roots_.push_back(place / server_id);
  load();
}

std::string_view Ledger::name_of(RecordKind kind) {
  constexpr std::array<std::string_view, 3> stored{"entry", "released", "heartbeat"};
  return stored.at(static_cast<std::size_t>(kind));
}

void Ledger::release() noexcept {
  try {
    if (!journal_) return;
    append(RecordKind::released, Json::object());
    std::exchange(journal_, {})->sync();
  } catch (const std::exception&) {
    journal_.reset();  // The next uploader finds this process gone, or silent.
  }
}

std::vector<Ledger::Lease> Ledger::list_leases(const Path& root) {
  std::vector<Lease> leases;
  for (const std::string& name : store::list_folder(root)) {
    if (const auto number = store::parse_number<std::uint64_t>(name)) {
      leases.push_back({.folder = root / name, .number = *number});
    }
  }
  return leases;
}

void Ledger::read_lease(Lease& lease, LedgerState& into) {
  // Merging two copies can put two uploaders' journals into one folder.
  for (const std::string& name : store::list_folder(lease.folder)) {
    if (!name.ends_with(store::journal_suffix) || name.starts_with('.')) continue;
    const auto on_record = [&](const store::Record& record) {
      const store::EventBody event = store::decode_event(record.body);
      lease.last_written_ms = std::max(lease.last_written_ms, record.time_ms);
      lease.is_released = event.kind == name_of(RecordKind::released);
      if (event.kind == name_of(RecordKind::entry))
        into.apply(store::parse_stored_json(event.json));
    };
    if (!store::scan_journal(lease.folder / name, store::owner_of(name), on_record).empty()) {
      is_damaged_ = true;
    }
  }
}

std::vector<Ledger::Lease> Ledger::read_root(const Path& root, LedgerState& into) {
  std::vector<Lease> leases = list_leases(root);
  for (Lease& lease : leases) read_lease(lease, into);
  is_released_ = is_released_ && (leases.empty() || leases.back().is_released);
  for (const std::string& name : store::list_folder(root)) {
    if (!store::is_receipt(name)) continue;
    try {
      for (const Receipt& copy : read_receipts(root / name)) into.merge(copy.state);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      is_damaged_ = true;
    }
    if (root == roots_[0]) receipts_.push_back(root / name);
  }
  return leases;
}

std::vector<Ledger::Lease> Ledger::load() {
  constexpr int tries_max = 10;
  for (int tries = 1;; ++tries) {
    state_ = {};
    is_damaged_ = false;
    is_released_ = true;
    receipts_.clear();
    try {
      std::vector<Lease> leases = read_root(roots_[0], state_);
      if (roots_.size() > 1) {
        LedgerState elsewhere;
        const std::vector<Lease> theirs = read_root(roots_[1], elsewhere);
        if (!theirs.empty() && !theirs.back().is_released) elsewhere.forget_stamps();
        state_.merge(elsewhere);
      }
      return leases;
    } catch (const Error& error) {
      // Another uploader has just copied an old lease's journal into its own, and removed it.
      if (error.kind() != ErrorKind::not_found || tries == tries_max) throw;
    }
  }
}

std::optional<std::string> Ledger::acquire_lease() {
  if (journal_) return std::nullopt;
  if (!is_writable(roots_[0])) {
    throw Error(ErrorKind::io,
                concat("its ledger cannot be written to ", roots_[0],
                       "; check the permissions, or "
                       "for a read-only store set XDG_STATE_HOME to a folder of your own"));
  }
  if (roots_[0].parent_path().parent_path() == state_folder() / fallback_ledgers_folder)
    make_state_folder(fallback_ledgers_folder);
  std::vector<Lease> leases = load();
  if (!leases.empty() && !leases.back().is_released) {
    const Holder holder = holder_of(leases.back().folder);
    const std::int64_t written_ms = std::max(holder.claimed_ms, leases.back().last_written_ms);
    if (!holder.is_gone && store::age_of(written_ms) < store::silence_until_dead)
      return holder.description;
  }
  lease_number_ = leases.empty() ? 1 : leases.back().number + 1;
  const Path folder = roots_[0] / store::zero_padded(lease_number_, 8);
  const store::Claim claim = store::claim_folder(folder, claim_document,
                                                 {{"host", store::host_name()},
                                                  {"process", to_json(store::this_process())},
                                                  {"place", place_of(folder)},
                                                  {"time", store::now_ms()}});
  // Winning the folder is not enough: its number may have been free only because a later holder had
  // removed it.
  leases = load();
  if (!claim.won || leases.back().number != lease_number_)
    return holder_of(leases.back().folder).description;
  leases.pop_back();
  begin_lease(folder, claim.owner.at("token"), std::move(leases));
  return std::nullopt;
}

void Ledger::begin_lease(const Path& folder, const std::string& token, std::vector<Lease> earlier) {
  encoder_ = std::make_unique<store::RecordEncoder>(token);
  journal_ =
      std::make_unique<store::JournalFile>(folder / concat(token, store::journal_suffix), token);
  for (const Json& entry : state_.entries()) append(RecordKind::entry, entry);
  const auto is_over = [](const Lease& lease) {
    return lease.is_released || holder_of(lease.folder).is_gone;
  };
  // If a journal is damaged, or its holder may have gone on sending, the server may have points
  // that this state lacks. A holder that is merely silent may have gone on, and so may one whose
  // folder this is a copy of.
  const bool is_cut_short = !earlier.empty() && !earlier.back().is_released &&
                            !(is_over(earlier.back()) && holder_of(earlier.back().folder).was_here);
  if (is_damaged_ || is_cut_short) {
    record({state_.at_least(ledger_key::peer_watermark, unknown_watermark(store::now_ms())),
            {ledger_key::peer_sent_recently, "yes"}});
  }
  // The copy must be on disk before its sources are removed.
  if (earlier.empty() && receipts_.empty()) return;
  sync();
  for (const Lease& lease : earlier) {
    if (is_over(lease)) store::try_remove_tree(lease.folder);
  }
  for (const Path& receipt : receipts_) store::try_remove_tree(receipt);
}

void Ledger::check_lease() {
  const std::vector<Lease> leases = list_leases(roots_[0]);
  if (has_given_up_ || leases.empty() || leases.back().number != lease_number_) {
    throw Error(ErrorKind::io, "another uploader has taken over");
  }
}

void Ledger::append(RecordKind kind, const Json& body) {
  WAYPOST_CHECK(has_lease());
  journal_->buffer(std::string(
      encoder_->event(++records_written_, store::now_ms(), name_of(kind), store::dump(body), {})));
  journal_->write_buffered();
}

void Ledger::add_entries(const std::vector<Json>& entries) {
  for (const Json& entry : entries) {
    append(RecordKind::entry, entry);
    state_.apply(entry);
  }
}

void Ledger::record(DeliveryStatus status, const PointSet& points) {
  has_unsynced_intent_ = has_unsynced_intent_ || status == DeliveryStatus::in_doubt;
  add_entries(LedgerState::entries_for(status, points));
}

void Ledger::record(const LedgerValues& values) { add_entries(LedgerState::entries_for(values)); }

void Ledger::sync() {
  WAYPOST_CHECK(has_lease());
  journal_->sync();
  has_unsynced_intent_ = false;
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

void Ledger::keep_alive() {
  append(RecordKind::heartbeat, Json::object());
  sync();
}

LedgerState Ledger::copy() const {
  LedgerState state = state_;
  if (!is_released_) state.forget_stamps();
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
