#include "uploader/ledger/ledger_journal.hpp"

#include <algorithm>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/journal_scanner.hpp"

namespace waypost::uploader {
namespace {

// The kinds of record. Only an entry changes the state.
constexpr std::string_view entry_kind = "entry";
constexpr std::string_view heartbeat_kind = "heartbeat";
constexpr std::string_view released_kind = "released";

}  // namespace

void read_ledger_journal(const Path& file, LedgerState& state, JournalSummary& summary) {
  const auto on_record = [&](const store::Record& record) {
    const store::EventBody event = store::decode_event(record.body);
    summary.last_written_ms = std::max(summary.last_written_ms, record.time_ms);
    summary.is_released = event.kind == released_kind;
    if (event.kind != entry_kind) return;
    summary.entry_bytes += event.json.size();
    state.apply(store::parse_stored_json(event.json));
  };
  const std::string name = file.filename();
  if (!store::scan_journal(file, store::owner_of(name), on_record).empty())
    summary.is_damaged = true;
}

bool needs_compaction(std::uint64_t journal_bytes, std::uint64_t snapshot_bytes) {
  // The factor keeps the bytes of all snapshots in proportion to those of the changes. The constant
  // spares a small ledger a snapshot after each pass.
  return journal_bytes > (2 * snapshot_bytes) + (16 * store::kibibyte);
}

LedgerJournal::LedgerJournal(const Path& lease, const std::string& token, const LedgerState& state)
    : path_(lease / concat(token, store::journal_suffix)), encoder_(token) {
  write_snapshot(state);
}

std::string_view LedgerJournal::encode(std::string_view kind, const Json& body) {
  return encoder_.event(++records_, store::now_ms(), kind, store::dump(body), {});
}

void LedgerJournal::write_snapshot(const LedgerState& state) {
  std::string bytes = store::journal_header(state.format_version());
  for (const Json& entry : state.entries()) bytes += encode(entry_kind, entry);
  close();
  store::write_atomically(path_, bytes, Path(path_).replace_extension(store::temporary_suffix));
  snapshot_bytes_ = synced_bytes_ = bytes.size();
  unsynced_.clear();
}

void LedgerJournal::compact(const LedgerState& state) {
  if (needs_compaction(synced_bytes_ + unsynced_.size(), snapshot_bytes_)) write_snapshot(state);
}

void LedgerJournal::write_pending() {
  if (!file_) {
    // A sync need not report the failure of a write that went through an earlier descriptor, so all
    // that is not synced is written again.
    file_ = store::File::open_to_write(path_);
    written_ = 0;
  }
  file_->write_at(synced_bytes_ + written_, std::string_view(unsynced_).substr(written_));
  written_ = unsynced_.size();
}

void LedgerJournal::append(const std::vector<Json>& entries) {
  for (const Json& entry : entries) unsynced_ += encode(entry_kind, entry);
  if (!entries.empty()) write_pending();
}

void LedgerJournal::append_heartbeat() {
  unsynced_ += encode(heartbeat_kind, Json::object());
  sync();
}

void LedgerJournal::append_release() {
  unsynced_ += encode(released_kind, Json::object());
  sync();
}

void LedgerJournal::sync() {
  if (unsynced_.empty()) return;
  write_pending();
  file_->sync();
  synced_bytes_ += unsynced_.size();
  unsynced_.clear();
  written_ = 0;
}

}  // namespace waypost::uploader
