#pragma once

#include <memory>
#include <optional>
#include <string>

#include "store/experiment.hpp"
#include "store/journal_file.hpp"
#include "store/record.hpp"
#include "uploader/ledger_state.hpp"

namespace waypost::uploader {

/// This item is set while Comet may have points that the ledger does not know of.
inline constexpr const char* read_back_item = "read back";
inline constexpr const char* read_back_once = "once";
/// They may have been sent so lately that Comet does not show them yet.
inline constexpr const char* read_back_patiently = "patiently";

/// The stored `LedgerState` of one experiment and one server, and the claim to add to it.
///
/// Each uploader that takes its turn claims the next numbered folder, copies the state into a
/// journal of its own there, and appends to that. So every file has one writer, and the highest
/// number holds the claim.
class Ledger {
 public:
  /// Reads it, and writes nothing. An experiment that cannot be written to has its ledger under
  /// `$XDG_STATE_HOME/waypost`.
  Ledger(const store::Experiment& experiment, const std::string& destination_id);
  /// Gives up the claim.
  ~Ledger();
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  [[nodiscard]] const LedgerState& state() const { return state_; }
  [[nodiscard]] bool has_claim() const { return journal_ != nullptr; }

  /// Takes the claim, and reads the state again. Returns who has it instead, if an uploader is at
  /// work: one that has not let go, is not proven dead, and has moved in the last ten minutes.
  std::optional<std::string> claim();
  /// Throws `io` if another uploader has taken over. Call it before each send.
  void check_claim();

  // These need the claim, and throw `io`.
  void record(Fate fate, const std::vector<Slice>& slices);
  void record(const Items& items);
  /// An intent must be on disk before its request leaves. An acknowledgement need not: losing one
  /// only leaves a doubt.
  void sync();
  /// Shows other uploaders that this one has not stopped.
  void keep_alive();

 private:
  struct Turn {
    store::Path folder;
    std::uint64_t number = 0;
    std::int64_t last_moved_ms = 0;
    bool is_released = false;
  };

  static std::vector<Turn> list_turns(const store::Path& root);
  std::vector<Turn> load();
  void read_turn(Turn& turn);
  void add_entries(const std::vector<store::Json>& entries);
  void append(std::string_view kind, const store::Json& body);

  /// Both are read, and the first is written.
  std::vector<store::Path> roots_;
  LedgerState state_;
  bool is_damaged_ = false;

  std::uint64_t turn_number_ = 0;
  std::unique_ptr<store::JournalFile> journal_;
  std::unique_ptr<store::RecordEncoder> encoder_;
  std::uint64_t entries_written_ = 0;
};

}  // namespace waypost::uploader
