#include "uploader/ledger/ledger.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include <waypost/error.hpp>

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

using store::concat;
using store::Json;
using store::Path;

constexpr std::string_view claim_document = "claim.json";

/// Whether the folder can be written to or, if it is not there yet, created.
bool is_writable(Path folder) {
  while (::access(folder.c_str(), F_OK) != 0 && folder.has_relative_path())
    folder = folder.parent_path();
  return ::access(folder.c_str(), W_OK) == 0;
}

/// The folders that may have a folder for each server. The one to write in is first.
std::vector<Path> ledger_places(const store::Experiment& experiment) {
  std::vector<Path> places{experiment.folder() / store::uploads_folder};
  const Path home = state_folder();
  const bool is_read_only = !is_writable(places[0]);
  if (!home.empty() && (is_read_only ? is_writable(home) : ::access(home.c_str(), X_OK) == 0)) {
    // Attempt ids are unique, so what is said of them holds for every copy of the experiment.
    const std::string origin = store::content_hash(experiment.origin().token).substr(0, 12);
    places.push_back(home / outside_ledgers_folder / concat(experiment.key(), "-", origin));
  }
  if (is_read_only) std::ranges::reverse(places);
  return places;
}

struct Holder {
  std::string description;
  std::int64_t claimed_ms = 0;
  bool is_gone = false;
  /// False in a copy of the folder that it claimed.
  bool was_here = false;
};

/// No absolute path may be stored, so this is its hash.
std::string place_of(const Path& turn) { return store::content_hash(turn.native()); }

Holder holder_of(const Path& turn) {
  try {
    const Json claim = store::read_document(turn / claim_document);
    const store::ProcessIdentity process = store::process_from_json(claim.at("process"));
    return {.description = concat("process ", process.pid, " on ", claim.value("host", "")),
            .claimed_ms = claim.at("time"),
            .is_gone = liveness_of(process) == store::Liveness::gone,
            .was_here = claim.value("place", "") == place_of(turn)};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format) throw;
    return {.description = "an unknown process"};
  }
}

}  // namespace

Ledger::Ledger(const store::Experiment& experiment, const std::string& destination_id) {
  for (const Path& place : ledger_places(experiment)) roots_.push_back(place / destination_id);
  load();
}

void Ledger::release() noexcept {
  try {
    if (!journal_) return;
    append("released", Json::object());
    std::exchange(journal_, {})->sync();
  } catch (const std::exception&) {
    journal_.reset();  // The next uploader finds this process gone, or silent.
  }
}

std::vector<Ledger::Lease> Ledger::list_turns(const Path& root) {
  std::vector<Lease> turns;
  for (const std::string& name : store::list_folder(root)) {
    if (const auto number = store::parse_number<std::uint64_t>(name)) {
      turns.push_back({.folder = root / name, .number = *number});
    }
  }
  return turns;
}

void Ledger::read_turn(Lease& turn, LedgerState& into) {
  // Merging two copies can put two uploaders' journals into one folder.
  for (const std::string& name : store::list_folder(turn.folder)) {
    if (!name.ends_with(store::journal_suffix) || name.starts_with('.')) continue;
    const auto on_record = [&](const store::Record& record) {
      const store::EventBody event = store::decode_event(record.body);
      turn.last_moved_ms = std::max(turn.last_moved_ms, record.time_ms);
      turn.is_released = event.kind == "released";
      if (event.kind == "entry") into.apply(store::parse_stored_json(event.json));
    };
    if (!store::scan_journal(turn.folder / name, store::owner_of(name), on_record).empty()) {
      is_damaged_ = true;
    }
  }
}

std::vector<Ledger::Lease> Ledger::read_root(const Path& root, LedgerState& into) {
  std::vector<Lease> turns = list_turns(root);
  for (Lease& turn : turns) read_turn(turn, into);
  is_at_rest_ = is_at_rest_ && (turns.empty() || turns.back().is_released);
  for (const std::string& name : store::list_folder(root)) {
    if (!store::is_receipt(name)) continue;
    try {
      for (const LedgerCopy& copy : read_receipts(root / name)) into.absorb(copy.state);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      is_damaged_ = true;
    }
    if (root == roots_[0]) receipts_.push_back(root / name);
  }
  return turns;
}

std::vector<Ledger::Lease> Ledger::load() {
  constexpr int tries_max = 10;
  for (int tries = 1;; ++tries) {
    state_ = {};
    is_damaged_ = false;
    is_at_rest_ = true;
    receipts_.clear();
    try {
      std::vector<Lease> turns = read_root(roots_[0], state_);
      if (roots_.size() > 1) {
        LedgerState elsewhere;
        const std::vector<Lease> theirs = read_root(roots_[1], elsewhere);
        if (!theirs.empty() && !theirs.back().is_released) elsewhere.forget_markers();
        state_.absorb(elsewhere);
      }
      return turns;
    } catch (const Error& error) {
      // Another uploader has just copied an old turn into its own, and removed it.
      if (error.kind() != ErrorKind::not_found || tries == tries_max) throw;
    }
  }
}

std::optional<std::string> Ledger::claim() {
  if (journal_) return std::nullopt;
  if (!is_writable(roots_[0])) {
    throw Error(ErrorKind::io,
                concat("its ledger cannot be written to ", roots_[0],
                       "; check the permissions, or "
                       "for a read-only store set XDG_STATE_HOME to a folder of your own"));
  }
  if (roots_[0].parent_path().parent_path() == state_folder() / outside_ledgers_folder)
    make_state_folder(outside_ledgers_folder);
  std::vector<Lease> turns = load();
  if (!turns.empty() && !turns.back().is_released) {
    const Holder holder = holder_of(turns.back().folder);
    const std::int64_t moved_ms = std::max(holder.claimed_ms, turns.back().last_moved_ms);
    if (!holder.is_gone && store::age_of(moved_ms) < store::silence_until_dead)
      return holder.description;
  }
  turn_number_ = turns.empty() ? 1 : turns.back().number + 1;
  const Path folder = roots_[0] / store::zero_padded(turn_number_, 8);
  const store::Claim claim = store::claim_folder(folder, claim_document,
                                                 {{"host", store::host_name()},
                                                  {"process", to_json(store::this_process())},
                                                  {"place", place_of(folder)},
                                                  {"time", store::now_ms()}});
  // A number that is free again has been passed by.
  turns = load();
  if (!claim.won || turns.back().number != turn_number_)
    return holder_of(turns.back().folder).description;
  turns.pop_back();
  begin_turn(folder, claim.owner.at("token"), std::move(turns));
  return std::nullopt;
}

void Ledger::begin_turn(const Path& folder, const std::string& token, std::vector<Lease> earlier) {
  encoder_ = std::make_unique<store::RecordEncoder>(token);
  journal_ =
      std::make_unique<store::JournalFile>(folder / concat(token, store::journal_suffix), token);
  for (const Json& entry : state_.entries()) append("entry", entry);
  const auto is_over = [](const Lease& turn) {
    return turn.is_released || holder_of(turn.folder).is_gone;
  };
  // What a damaged journal said is lost for good once it is gone. A holder that is merely silent
  // may have gone on, and so may one whose folder this is a copy of.
  const bool is_cut_short = !earlier.empty() && !earlier.back().is_released &&
                            !(is_over(earlier.back()) && holder_of(earlier.back().folder).was_here);
  if (is_damaged_ || is_cut_short) {
    record({{item::foreign_reach, std::to_string(std::max(reach_of_unknown_sender(),
                                                          state_.number(item::foreign_reach)))},
            {item::foreign_is_fresh, "yes"}});
  }
  if (earlier.empty() && receipts_.empty()) return;
  sync();
  for (const Lease& turn : earlier) {
    if (is_over(turn)) store::try_remove_tree(turn.folder);
  }
  for (const Path& receipt : receipts_) store::try_remove_tree(receipt);
}

void Ledger::check_claim() {
  const std::vector<Lease> turns = list_turns(roots_[0]);
  if (has_given_up_ || turns.empty() || turns.back().number != turn_number_) {
    throw Error(ErrorKind::io, "another uploader has taken over");
  }
}

void Ledger::append(std::string_view kind, const Json& body) {
  journal_->hold(std::string(
      encoder_->event(++entries_written_, store::now_ms(), kind, store::dump(body), {})));
  journal_->write_held();
}

void Ledger::add_entries(const std::vector<Json>& entries) {
  for (const Json& entry : entries) {
    append("entry", entry);
    state_.apply(entry);
  }
}

void Ledger::record(DeliveryStatus fate, const PointSet& points) {
  add_entries(LedgerState::entries_for(fate, points));
}

void Ledger::record(const LedgerValues& items) { add_entries(LedgerState::entries_for(items)); }

void Ledger::sync() { journal_->sync(); }

void Ledger::keep_alive() {
  append("heartbeat", Json::object());
  sync();
}

LedgerState Ledger::copy() const {
  LedgerState state = state_;
  if (!is_at_rest_) state.forget_markers();
  return state;
}

LedgerState read_ledger(const store::Experiment& experiment, const std::string& destination_id) {
  LedgerState state = Ledger(experiment, destination_id).copy();
  state.forget_placement();
  return state;
}

FallbackLedgers::FallbackLedgers() : folder_(state_folder() / outside_ledgers_folder) {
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
