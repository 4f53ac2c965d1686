// The ledger records what one server has acknowledged of one experiment. After a crash, all that
// was synced is still there, and the next uploader takes over.
//
// It is kept in the first of three places that takes it: `uploads/SERVER_ID/` in the experiment's
// folder, the user's state folder, or memory. Uploading is how one makes room, so a disk that fails
// or fills only moves the ledger to the next place, and it moves back when it can. Both folders are
// always read. What only memory had is found again on the server, whose stamp is then unknown.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "store/secrets/series_masks.hpp"
#include "uploader/ledger/ledger_folder.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// Lists the ledgers that the state folder holds in place of their stores. It reads the folder
/// once, when it is constructed, and any thread may then query it.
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
  /// this returns a description of it instead. Throws `Error` if the ledger cannot be read.
  std::optional<std::string> acquire_lease();
  [[nodiscard]] bool has_lease() const { return has_lease_; }
  /// Throws `io` if another uploader has taken over. Call it before each send.
  void check_lease();
  /// Makes `check_lease` throw from here on. Replies that are under way can still be recorded.
  void give_up_lease() { has_given_up_ = true; }
  void release() noexcept;

  /// Call this after each pass, with or without the lease. It compacts the journal, moves the
  /// ledger back to a better place if that takes it now, and closes the file. Returns a sentence
  /// for the user if a failing disk has put the ledger in another place than was last said.
  std::optional<std::string> end_pass();
  /// Whether the lease is held, and the store's own ledger is not being kept up to date.
  [[nodiscard]] bool is_outside_store() const { return has_lease_ && held_ != folders_.data(); }

  // The caller of these four must have taken the lease. They throw `io`, and the lease is lost,
  // only if a disk fails so badly that the ledger cannot even move away from it.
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
  /// Reads `state_` anew from all folders.
  void load();
  /// Gives the series in `state_` the names that the experiment has for them, masked or plain.
  void match_masked_series();
  [[nodiscard]] std::optional<std::string> other_holder() const;
  bool claim(LedgerFolder& folder);
  /// Starts a journal with `state_` in a folder that has been claimed.
  void begin_journal(LedgerFolder& folder);
  /// Records that the server may have points which the state lacks, if that is so.
  void allow_for_unrecorded_sends();
  void apply(const LedgerValues& values);
  /// Takes the ledger along to another folder. Returns false if that does not take it.
  bool try_move_to(LedgerFolder& folder);
  /// Calls `use` on the journal, if there is one. If that fails, the ledger moves on to the next
  /// place, and `use` is called there.
  template <typename Use>
  void write(const Use& use);
  void throw_if_lease_is_lost() const;
  void add_entries(const std::vector<Json>& entries);
  /// Takes the lease for a moment if an uploader that never compacted has left a large journal.
  void compact_leftover();

  /// The experiment's series, and the masks among their names, when the ledger was opened.
  std::vector<store::SeriesKey> series_;
  store::SeriesMasks masks_;
  /// The folder in the experiment and, if there is a home, the one in the state folder.
  std::vector<LedgerFolder> folders_;
  /// The folder that was written last. The other one only adds to its state.
  LedgerFolder* latest_ = nullptr;
  /// The folders whose permissions allowed writing when the lease was taken, the best one first.
  std::vector<LedgerFolder*> writable_;
  /// The folder of `journal_`. A ledger that holds the lease without one is in memory.
  LedgerFolder* held_ = nullptr;
  std::optional<LedgerJournal> journal_;
  LedgerState state_;
  bool has_lease_ = false;
  bool has_given_up_ = false;
  bool has_unsynced_intent_ = false;
  /// Why the ledger is not in the best writable folder, and where the user last heard that it is.
  std::string fault_;
  std::optional<const LedgerFolder*> reported_place_;
};

/// Reads a ledger for a viewer or a bundle. The result lacks the names of the project and the
/// workspace, which an anonymized bundle must not have.
LedgerState read_ledger(const store::Experiment& experiment, const std::string& server_id);

/// Returns the ids of the servers for which the experiment has a ledger.
std::vector<std::string> servers_of(const store::Experiment& experiment);

}  // namespace waypost::uploader
