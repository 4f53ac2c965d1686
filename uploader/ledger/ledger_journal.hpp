// The journal in one lease's folder. It starts with a snapshot of the ledger's state, and each
// change is appended to that. When the changes outweigh the state, a new snapshot replaces the file
// by a rename. So the file stays near the size of the state, and a reader, a copy or a crash finds
// either the old file or the new one, whole.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/format/record.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// What reading the journals of one lease found, apart from the state.
struct JournalSummary {
  std::uint64_t entry_bytes = 0;
  std::int64_t last_written_ms = 0;
  /// Whether the last record says that the uploader ended in good order.
  bool is_released = false;
  bool is_damaged = false;
};

/// Applies the journal's entries to `state`, and adds to `summary`. Throws `Error` if the file
/// cannot be read.
void read_ledger_journal(const Path& file, LedgerState& state, JournalSummary& summary);

/// Whether a journal of this size is worth replacing by a snapshot of that size.
bool needs_compaction(std::uint64_t journal_bytes, std::uint64_t snapshot_bytes);

/// The writing end. Every call but `close` throws `Error` if the disk fails, and the object must
/// then be dropped. All that was synced is still in the file.
class LedgerJournal {
 public:
  /// Creates the file in the lease's folder, durably. `token` is that of the lease's claim.
  LedgerJournal(const Path& lease, const std::string& token, const LedgerState& state);

  void append(const std::vector<Json>& entries);
  /// These two also sync.
  void append_heartbeat();
  void append_release();
  void sync();
  /// Replaces the file by a snapshot, if it has outgrown the last one. `state` must be the sum of
  /// all that was appended.
  void compact(const LedgerState& state);
  /// Gives up the file's descriptor until the next write.
  void close() { file_.reset(); }

 private:
  std::string_view encode(std::string_view kind, const Json& body);
  void write_snapshot(const LedgerState& state);
  void write_pending();

  Path path_;
  store::RecordEncoder encoder_;
  std::uint64_t records_ = 0;
  std::optional<store::File> file_;
  std::uint64_t snapshot_bytes_ = 0;
  std::uint64_t synced_bytes_ = 0;
  /// The bytes that follow the synced ones, and how many of them went through `file_`.
  std::string unsynced_;
  std::size_t written_ = 0;
};

}  // namespace waypost::uploader
