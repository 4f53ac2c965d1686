// The ledger records on disk what one server has acknowledged of one experiment. It lives in
// `uploads/SERVER_ID/` in the experiment's folder or, if that is read-only, in the state folder.
//
// An uploader takes the lease by claiming the next numbered folder there. It copies the state into
// a journal of its own in that folder, and appends to that. So every file has one writer, no lock
// is needed, and the highest number holds the lease. Reading takes the union of all journals and
// receipts. After a crash, all that was synced is still there, and the next uploader takes over.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "store/format/record.hpp"
#include "store/read/experiment.hpp"
#include "store/write/journal_file.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// Lists the ledgers that the state folder holds for read-only stores. It reads the folder once,
/// when it is constructed, and any thread may then query it.
class FallbackLedgers {
 public:
  FallbackLedgers();
  /// Returns the ledgers' folders for all experiments with this key.
  [[nodiscard]] std::vector<Path> of(const std::string& key) const;

 private:
  Path folder_;
  std::vector<std::string> names_;
};

/// The stored `LedgerState` of one experiment and one server, and the lease to add to it. One
/// thread uses it at a time.
class Ledger {
 public:
  /// Reads the ledger, and writes nothing. Throws `Error` if it cannot be read.
  Ledger(const store::Experiment& experiment, const std::string& server_id);
  ~Ledger() { release(); }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  [[nodiscard]] const LedgerState& state() const { return state_; }
  /// Returns the state for a receipt or a bundle. If an uploader may still be sending, the copy has
  /// no stamps.
  [[nodiscard]] LedgerState copy() const;

  /// Takes the lease, reads the state again, and returns nothing. If another uploader is at work,
  /// this returns a description of it instead. An uploader is at work unless it has released the
  /// lease, is proven dead, or has been silent for ten minutes. Throws `io`.
  std::optional<std::string> acquire_lease();
  [[nodiscard]] bool has_lease() const { return journal_ != nullptr; }
  /// Throws `io` if another uploader has taken over. Call it before each send.
  void check_lease();
  /// Makes `check_lease` throw from here on. Replies that are under way can still be recorded.
  void give_up_lease() { has_given_up_ = true; }
  void release() noexcept;

  // The caller of these four must hold the lease. They throw `io`.
  void record(DeliveryStatus status, const PointSet& points);
  void record(const LedgerValues& values);
  /// Makes all that was recorded survive a power loss. An intent must be synced before its request
  /// leaves. An acknowledgement need not be, since losing one only leaves a doubt.
  void sync();
  /// Shows other uploaders that this one has not stopped.
  void keep_alive();

  /// Whether all of these records are in doubt and synced, as a batch must be before it is sent.
  [[nodiscard]] bool is_in_doubt_on_disk(const PointSet& points) const;

 private:
  /// The kinds of record in a ledger's journal. Only an `entry` changes the state, and `released`
  /// is the last record of an uploader that ended in good order.
  enum class RecordKind : std::uint8_t { entry, released, heartbeat };
  static std::string_view name_of(RecordKind kind);

  /// One numbered folder.
  struct Lease {
    Path folder;
    std::uint64_t number = 0;
    std::int64_t last_written_ms = 0;
    bool is_released = false;
  };

  static std::vector<Lease> list_leases(const Path& root);
  /// Reads `state_` anew, and returns the leases of the first root in ascending order.
  std::vector<Lease> load();
  std::vector<Lease> read_root(const Path& root, LedgerState& into);
  void read_lease(Lease& lease, LedgerState& into);
  /// Starts the journal with a copy of the state, and removes what that copy makes redundant.
  void begin_lease(const Path& folder, const std::string& token, std::vector<Lease> earlier);
  void add_entries(const std::vector<Json>& entries);
  void append(RecordKind kind, const Json& body);

  /// The ledger's folders, in the experiment and in the state folder. All are read, and the first
  /// is written.
  std::vector<Path> roots_;
  LedgerState state_;
  bool is_damaged_ = false;
  /// Whether the last uploader had released the lease when the ledger was read.
  bool is_released_ = true;
  bool has_given_up_ = false;
  bool has_unsynced_intent_ = false;
  /// The receipts in the first root that are merged into `state_`.
  std::vector<Path> receipts_;
  std::uint64_t lease_number_ = 0;
  /// Not null exactly while this ledger holds the lease.
  std::unique_ptr<store::JournalFile> journal_;
  std::unique_ptr<store::RecordEncoder> encoder_;
  std::uint64_t records_written_ = 0;
};

/// Reads a ledger for a viewer or a bundle. The result lacks the names of the project and the
/// workspace, which an anonymized bundle must not have.
LedgerState read_ledger(const store::Experiment& experiment, const std::string& server_id);

/// Returns the ids of the servers for which the experiment has a ledger.
std::vector<std::string> servers_of(const store::Experiment& experiment);

}  // namespace waypost::uploader
