// One folder that holds a ledger, such as `uploads/SERVER_ID/` in an experiment. ledger.hpp chooses
// among such folders.
//
// An uploader takes the lease by claiming the next numbered subfolder. It copies the state into a
// journal of its own there, and removes the subfolders that this makes redundant. So every file has
// one writer, no lock is needed, and the highest number holds the lease. The lease ends with the
// journal's last record or, on a disk that has no room for that, with the removal of its claim.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uploader/ledger/ledger_journal.hpp"

namespace waypost::uploader {

/// Remembers the leases as `read` last found them, and answers from that.
class LedgerFolder {
 public:
  explicit LedgerFolder(Path path) : path_(std::move(path)) {}

  [[nodiscard]] const Path& path() const { return path_; }
  /// Whether the permissions allow writing to the folder or, if it is not there yet, creating it.
  [[nodiscard]] bool is_writable() const;

  /// Returns the sum of all journals and receipts. Throws `Error` if they cannot be read.
  LedgerState read();
  [[nodiscard]] bool is_damaged() const { return is_damaged_; }
  /// Whether the last uploader that wrote here ended in good order, or there was none.
  [[nodiscard]] bool is_released() const;
  /// Whether the last uploader that wrote here may have sent more than its journal says.
  [[nodiscard]] bool is_cut_short() const;
  /// Returns the bytes of the entries in the last journal.
  [[nodiscard]] std::uint64_t entry_bytes() const;
  /// Describes the other uploader that is at work here, if there is one. An uploader is at work
  /// unless its lease has ended, it is proven dead, or it has been silent for ten minutes.
  [[nodiscard]] std::optional<std::string> other_holder() const;
  /// Lists the folder again, and returns whether its last lease is not the one that is known.
  [[nodiscard]] bool has_changed_hands() const;

  /// Claims the next lease, and returns false if another uploader was first. Unless `begin` then
  /// succeeds, the caller must `withdraw`, also if this throws `io`.
  bool claim();
  /// Starts the claimed lease's journal with `state`, which must include all that was read.
  LedgerJournal begin(const LedgerState& state);
  /// Takes back a claim that was not begun.
  void withdraw() noexcept;
  /// Ends a lease that was begun, without needing any room on the disk. Readers then know that its
  /// journal may be incomplete. Returns false if even that failed, and only this thread knows.
  bool abandon() noexcept;

 private:
  /// One numbered subfolder.
  struct Lease {
    Path folder;
    std::uint64_t number = 0;
    bool has_claim = false;
    /// Empty if the lease has no journal yet. Nothing has then been sent under it.
    std::optional<JournalSummary> journal{};
  };

  [[nodiscard]] std::vector<Lease> leases_among(const std::vector<std::string>& names) const;
  [[nodiscard]] std::uint64_t last_number() const;
  [[nodiscard]] std::uint64_t last_number_on_disk() const;
  /// Returns the last lease that has a journal, or null.
  [[nodiscard]] const Lease* last_begun() const;
  /// Whether the lease's holder will certainly write no more to it.
  static bool is_over(const Lease& lease);
  LedgerState read_once();

  Path path_;
  /// In ascending order.
  std::vector<Lease> leases_;
  std::vector<Path> receipts_;
  bool is_damaged_ = false;
  /// The folder and the token of a lease that is claimed and not yet begun.
  Path claimed_;
  std::string token_;
};

}  // namespace waypost::uploader
