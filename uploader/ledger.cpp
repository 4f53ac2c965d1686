#include "uploader/ledger.hpp"

#include <unistd.h>

#include <algorithm>

#include <waypost/error.hpp>

#include "store/clock.hpp"
#include "store/document.hpp"
#include "store/journal_scanner.hpp"
#include "store/limits.hpp"
#include "store/naming.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;
using store::Path;

constexpr std::string_view claim_document = "claim.json";

Path state_home() {
  if (std::string chosen = store::variable("XDG_STATE_HOME"); !chosen.empty()) return chosen;
  const std::string home = store::variable("HOME");
  return home.empty() ? Path() : Path(home) / ".local/state";
}

/// Whether the folder can be written to or, if it is not there yet, created.
bool is_writable(Path folder) {
  while (!store::is_present(folder)) folder = folder.parent_path();
  return ::access(folder.c_str(), W_OK) == 0;
}

struct Holder {
  std::string description;
  std::int64_t claimed_ms = 0;
  bool is_gone = false;
};

Holder holder_of(const Path& turn) {
  try {
    const Json claim = store::read_document(turn / claim_document);
    const store::ProcessIdentity process = store::process_from_json(claim.at("process"));
    return {.description = concat("process ", process.pid, " on ", claim.value("host", "")),
            .claimed_ms = claim.at("time"),
            .is_gone = liveness_of(process) == store::Liveness::gone};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format) throw;
    return {.description = "an unknown process"};
  }
}

}  // namespace

Ledger::Ledger(const store::Experiment& experiment, const std::string& destination_id)
    : roots_{experiment.folder() / store::uploads_folder / destination_id} {
  const Path home = state_home();
  const bool is_read_only = !is_writable(roots_[0]);
  if (!home.empty() && (is_read_only || ::access(home.c_str(), X_OK) == 0)) {
    // Attempt ids are unique, so what is said of them holds for every copy of the experiment.
    roots_.push_back(home / "waypost" / concat(experiment.key(), "-", experiment.origin().token) /
                     destination_id);
  }
  if (is_read_only) std::ranges::reverse(roots_);
  if (is_read_only && !is_writable(roots_[0])) {
    throw Error(ErrorKind::io,
                "the store is read-only, and there is no other place for its ledger; "
                "set XDG_STATE_HOME to a folder that can be written to");
  }
  load();
}

Ledger::~Ledger() {
  try {
    if (!journal_) return;
    append("released", Json::object());
    journal_->sync();
  } catch (const std::exception&) {
    return;  // The next uploader finds this process gone, or silent.
  }
}

std::vector<Ledger::Turn> Ledger::list_turns(const Path& root) {
  std::vector<Turn> turns;
  for (const std::string& name : store::list_folder(root)) {
    if (const auto number = store::parse_number<std::uint64_t>(name)) {
      turns.push_back({.folder = root / name, .number = *number});
    }
  }
  return turns;
}

void Ledger::read_turn(Turn& turn) {
  // Merging two copies can put two uploaders' journals into one folder.
  for (const std::string& name : store::list_folder(turn.folder)) {
    if (!name.ends_with(store::journal_suffix) || name.starts_with('.')) continue;
    const auto on_record = [&](const store::Record& record) {
      const store::EventBody event = store::decode_event(record.body);
      turn.last_moved_ms = std::max(turn.last_moved_ms, record.time_ms);
      turn.is_released = event.kind == "released";
      if (event.kind == "entry") state_.apply(store::parse_stored_json(event.json));
    };
    if (!store::scan_journal(turn.folder / name, store::owner_of(name), on_record).empty()) {
      is_damaged_ = true;
    }
  }
}

std::vector<Ledger::Turn> Ledger::load() {
  constexpr int tries_max = 10;
  for (int tries = 1;; ++tries) {
    state_ = {};
    is_damaged_ = false;
    try {
      if (roots_.size() > 1) {
        for (Turn& turn : list_turns(roots_[1])) read_turn(turn);
      }
      std::vector<Turn> turns = list_turns(roots_[0]);
      for (Turn& turn : turns) read_turn(turn);
      return turns;
    } catch (const Error& error) {
      // Another uploader has just copied an old turn into its own, and removed it.
      if (error.kind() != ErrorKind::not_found || tries == tries_max) throw;
    }
  }
}

std::optional<std::string> Ledger::claim() {
  if (journal_) return std::nullopt;
  std::vector<Turn> turns = load();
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
                                                  {"time", store::now_ms()}});
  // A number that is free again has been passed by.
  turns = load();
  if (!claim.won || turns.back().number != turn_number_)
    return holder_of(turns.back().folder).description;

  const std::string token = claim.owner.at("token");
  encoder_ = std::make_unique<store::RecordEncoder>(token);
  journal_ =
      std::make_unique<store::JournalFile>(folder / concat(token, store::journal_suffix), token);
  for (const Json& entry : state_.entries()) append("entry", entry);
  // What a damaged journal said is lost for good once it is gone, so that is noted first.
  if (is_damaged_) record({{read_back_item, read_back_patiently}});
  sync();
  turns.pop_back();
  for (const Turn& turn : turns) {
    if (turn.is_released || holder_of(turn.folder).is_gone) store::try_remove_tree(turn.folder);
  }
  return std::nullopt;
}

void Ledger::check_claim() {
  const std::vector<Turn> turns = list_turns(roots_[0]);
  if (turns.empty() || turns.back().number != turn_number_) {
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

void Ledger::record(Fate fate, const std::vector<Slice>& slices) {
  add_entries(LedgerState::entries_for(fate, slices));
}

void Ledger::record(const Items& items) { add_entries(LedgerState::entries_for(items)); }

void Ledger::sync() { journal_->sync(); }

void Ledger::keep_alive() {
  append("heartbeat", Json::object());
  sync();
}

}  // namespace waypost::uploader
