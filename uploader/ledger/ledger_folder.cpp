#include "uploader/ledger/ledger_folder.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include <waypost/error.hpp>

#include "store/base/clock.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/process.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "uploader/ledger/receipt.hpp"

namespace waypost::uploader {
namespace {

constexpr std::string_view claim_document = "claim.json";

/// The leases that this thread has given up, but whose claims the disk would not let it remove.
thread_local std::set<Path> stuck_claims;

/// The uploader that claimed a lease's folder.
struct Holder {
  std::string description;
  std::int64_t claimed_ms = 0;
  bool is_this_process = false;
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
    const bool is_this_process = claim.at("process") == to_json(store::this_process());
    return {.description = concat("process ", process.pid, " on ", claim.value("host", "")),
            .claimed_ms = claim.at("time"),
            .is_this_process = is_this_process,
            .is_gone = is_this_process ? stuck_claims.contains(lease)
                                       : liveness_of(process) == store::Liveness::gone,
            .was_here = claim.value("place", "") == place_of(lease)};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format) throw;
    return {.description = "an unknown process"};
  }
}

}  // namespace

bool LedgerFolder::is_writable() const {
  Path folder = path_;
  while (::access(folder.c_str(), F_OK) != 0 && folder.has_relative_path())
    folder = folder.parent_path();
  return ::access(folder.c_str(), W_OK) == 0;
}

std::vector<LedgerFolder::Lease> LedgerFolder::leases_among(
    const std::vector<std::string>& names) const {
  std::vector<Lease> leases;
  for (const std::string& name : names) {
    if (const auto number = store::parse_number<std::uint64_t>(name))
      leases.push_back({.folder = path_ / name, .number = *number});
  }
  return leases;
}

std::uint64_t LedgerFolder::last_number() const {
  return leases_.empty() ? 0 : leases_.back().number;
}

std::uint64_t LedgerFolder::last_number_on_disk() const {
  const std::vector<Lease> leases = leases_among(store::list_folder(path_));
  return leases.empty() ? 0 : leases.back().number;
}

bool LedgerFolder::has_changed_hands() const { return last_number_on_disk() != last_number(); }

LedgerState LedgerFolder::read_once() {
  LedgerState state;
  const std::vector<std::string> names = store::list_folder(path_);
  leases_ = leases_among(names);
  receipts_.clear();
  is_damaged_ = false;
  for (Lease& lease : leases_) {
    // Merging two copies can put two uploaders' journals into one folder.
    for (const std::string& name : store::list_folder(lease.folder)) {
      lease.has_claim = lease.has_claim || name == claim_document;
      if (!name.ends_with(store::journal_suffix) || name.starts_with('.')) continue;
      if (!lease.journal) lease.journal.emplace();
      read_ledger_journal(lease.folder / name, state, *lease.journal);
      is_damaged_ = is_damaged_ || lease.journal->is_damaged;
    }
  }
  for (const std::string& name : names) {
    if (!store::is_receipt(name)) continue;
    try {
      for (const Receipt& copy : read_receipts(path_ / name)) state.merge(copy.state);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      is_damaged_ = true;
    }
    receipts_.push_back(path_ / name);
  }
  return state;
}

LedgerState LedgerFolder::read() {
  // Another uploader may copy a journal into its own, and remove it while it is being read. The
  // file is then not found, or its folder is listed without it.
  constexpr int tries_max = 10;
  for (int tries = 1;; ++tries) {
    try {
      LedgerState state = read_once();
      const bool has_all = std::ranges::all_of(
          leases_, [](const Lease& lease) { return lease.journal.has_value(); });
      if (has_all || tries == tries_max) return state;
      const auto folders = [](const Lease& lease) { return lease.folder; };
      if (std::ranges::equal(leases_, leases_among(store::list_folder(path_)), {}, folders,
                             folders))
        return state;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::not_found || tries == tries_max) throw;
    }
  }
}

const LedgerFolder::Lease* LedgerFolder::last_begun() const {
  const auto last = std::ranges::find_if(leases_.rbegin(), leases_.rend(), [](const Lease& lease) {
    return lease.journal.has_value();
  });
  return last == leases_.rend() ? nullptr : &*last;
}

bool LedgerFolder::is_released() const {
  const Lease* const last = last_begun();
  return last == nullptr || last->journal->is_released;
}

bool LedgerFolder::is_cut_short() const {
  if (is_released()) return false;
  // A holder that is merely silent may have gone on sending. So may one that has abandoned the
  // lease, and one whose folder this is a copy of.
  const Holder holder = holder_of(last_begun()->folder);
  return !holder.is_gone || !holder.was_here;
}

std::uint64_t LedgerFolder::entry_bytes() const {
  const Lease* const last = last_begun();
  return last == nullptr ? 0 : last->journal->entry_bytes;
}

bool LedgerFolder::is_over(const Lease& lease) {
  return !lease.has_claim || (lease.journal && lease.journal->is_released) ||
         holder_of(lease.folder).is_gone;
}

std::optional<std::string> LedgerFolder::other_holder() const {
  if (leases_.empty() || leases_.back().folder == claimed_ || is_over(leases_.back()))
    return std::nullopt;
  const Holder holder = holder_of(leases_.back().folder);
  const std::int64_t written_ms = std::max(
      holder.claimed_ms, leases_.back().journal.value_or(JournalSummary()).last_written_ms);
  if (store::age_of(written_ms) >= store::silence_until_dead) return std::nullopt;
  return holder.description;
}

bool LedgerFolder::claim() {
  const std::uint64_t number = last_number() + 1;
  claimed_ = path_ / store::zero_padded(number, 8);
  const store::Claim claim = store::claim_folder(claimed_, claim_document,
                                                 {{"host", store::host_name()},
                                                  {"process", to_json(store::this_process())},
                                                  {"place", place_of(claimed_)},
                                                  {"time", store::now_ms()}});
  if (!claim.won) {
    claimed_.clear();
    return false;
  }
  stuck_claims.erase(claimed_);
  token_ = claim.owner.at("token");
  leases_.push_back({.folder = claimed_, .number = number, .has_claim = true});
  // Winning the folder is not enough: its number may have been free only because a later holder had
  // removed it.
  return !has_changed_hands();
}

LedgerJournal LedgerFolder::begin(const LedgerState& state) {
  // The copy is on disk before its sources are removed.
  LedgerJournal journal(claimed_, token_, state);
  for (const Lease& lease : leases_) {
    if (lease.folder != claimed_ && is_over(lease)) store::try_remove_tree(lease.folder);
  }
  for (const Path& receipt : std::exchange(receipts_, {})) store::try_remove_tree(receipt);
  leases_.erase(leases_.begin(), leases_.end() - 1);
  claimed_.clear();
  token_.clear();
  return journal;
}

void LedgerFolder::withdraw() noexcept {
  const Path folder = std::exchange(claimed_, {});
  const bool has_won = !std::exchange(token_, {}).empty();
  try {
    // A claim that failed may have got as far as its rename, or the folder may be another's.
    if (folder.empty() || (!has_won && !holder_of(folder).is_this_process)) return;
    stuck_claims.insert(folder);
    store::remove_tree(folder);
    stuck_claims.erase(folder);
    std::erase_if(leases_, [&](const Lease& lease) { return lease.folder == folder; });
  } catch (const std::exception&) {
    return;  // Other processes find this one gone, or silent.
  }
}

bool LedgerFolder::abandon() noexcept {
  const Path& folder = leases_.back().folder;
  // The removal needs no sync, since a holder from before a reboot is never proven dead.
  if (::unlink((folder / claim_document).c_str()) != 0) {
    stuck_claims.insert(folder);
    return false;
  }
  leases_.back().has_claim = false;
  return true;
}

}  // namespace waypost::uploader
