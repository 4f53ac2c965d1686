#pragma once

#include <memory>
#include <optional>
#include <string>

#include "store/format/record.hpp"
#include "store/read/experiment.hpp"
#include "store/write/journal_file.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// The ledgers that the state folder holds for read-only stores, as they were at one moment.
class FallbackLedgers {
 public:
  FallbackLedgers();
  /// Their folders, for any experiment with this key.
  [[nodiscard]] std::vector<store::Path> of(const std::string& key) const;

 private:
  store::Path folder_;
  std::vector<std::string> names_;
};

/// The stored `LedgerState` of one experiment and one server, and the claim to add to it.
///
/// Each uploader that takes its turn claims the next numbered folder, copies the state into a
/// journal of its own there, and appends to that. So every file has one writer, and the highest
/// number holds the claim.
class Ledger {
 public:
  /// Reads it, and writes nothing. An experiment that cannot be written to has its ledger in the
  /// state folder.
  Ledger(const store::Experiment& experiment, const std::string& destination_id);
  ~Ledger() { release(); }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  [[nodiscard]] const LedgerState& state() const { return state_; }
  [[nodiscard]] bool has_claim() const { return journal_ != nullptr; }
  /// The state for use elsewhere. It vouches for no marker while an uploader may still be sending.
  [[nodiscard]] LedgerState copy() const;

  /// Takes the claim, and reads the state again. Returns who has it instead, if an uploader is at
  /// work: one that has not let go, is not proven dead, and has moved in the last ten minutes.
  std::optional<std::string> claim();
  /// Throws `io` if another uploader has taken over. Call it before each send.
  void check_claim();
  /// Makes `check_claim` throw from here on. Replies that are under way can still be recorded.
  void give_up_claim() { has_given_up_ = true; }
  void release() noexcept;

  // These need the claim, and throw `io`.
  void record(DeliveryStatus fate, const PointSet& points);
  void record(const LedgerValues& items);
  /// An intent must be on disk before its request leaves. An acknowledgement need not: losing one
  /// only leaves a doubt.
  void sync();
  /// Shows other uploaders that this one has not stopped.
  void keep_alive();

 private:
  struct Lease {
    store::Path folder;
    std::uint64_t number = 0;
    std::int64_t last_moved_ms = 0;
    bool is_released = false;
  };

  static std::vector<Lease> list_turns(const store::Path& root);
  std::vector<Lease> load();
  std::vector<Lease> read_root(const store::Path& root, LedgerState& into);
  void read_turn(Lease& turn, LedgerState& into);
  void begin_turn(const store::Path& folder, const std::string& token, std::vector<Lease> earlier);
  void add_entries(const std::vector<store::Json>& entries);
  void append(std::string_view kind, const store::Json& body);

  /// Both are read, and the first is written.
  std::vector<store::Path> roots_;
  LedgerState state_;
  bool is_damaged_ = false;
  /// Whether the last uploader had let go when this was read.
  bool is_at_rest_ = true;
  bool has_given_up_ = false;
  /// Those of the first root that `state_` has absorbed.
  std::vector<store::Path> receipts_;

  std::uint64_t turn_number_ = 0;
  std::unique_ptr<store::JournalFile> journal_;
  std::unique_ptr<store::RecordEncoder> encoder_;
  std::uint64_t entries_written_ = 0;
};

/// For a reader or a bundle. It leaves out the names of the project and the workspace, which an
/// anonymized bundle must not have.
LedgerState read_ledger(const store::Experiment& experiment, const std::string& destination_id);

/// The ids of the servers that the experiment has a ledger for.
std::vector<std::string> servers_of(const store::Experiment& experiment);

}  // namespace waypost::uploader
