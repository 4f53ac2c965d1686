// One uploader's right to send an experiment, among uploaders whose ledgers share no files. (Those
// that do share a ledger take the lease in ledger/ledger.hpp.)
//
// An uploader that follows a run says so in its stamp on the server, and renews the stamp
// regularly. Uploaders with another copy of the experiment send nothing until the stamp is released
// or stops changing. A server has no atomic update, so the last stamp wins: each uploader reads it
// before every pass, and one that takes over reads back what its predecessor sent. This class does
// the I/O, and lease_rules.hpp makes the decisions.
#pragma once

#include <stdexcept>

#include "store/base/hash.hpp"
#include "uploader/sync/lease_rules.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// An uploader with another ledger follows the run, so this one must not send.
class RemoteLeaseHeld : public std::runtime_error {
 public:
  RemoteLeaseHeld()
      : std::runtime_error(
            "an uploader with another ledger is following it, and sends what is left; upload again "
            "when that one has stopped") {}
};

/// The tasks throw `UploadAborted`, `RemoteLeaseHeld`, or `Error` if the server refuses the stamp.
class RemoteLease {
 public:
  /// Telling a live holder from a dead one takes 30 s. The wait is spent in one call, or is spread
  /// over several calls, of which the earlier ones throw `RemoteLeaseHeld`.
  enum class Wait : std::uint8_t { in_this_call, across_calls };
  /// Returns the server's stamp once no other uploader holds the lease.
  Task<UploaderStamp> await_vacancy(const SyncContext& sync, Wait wait);

  /// Records what follows from a stamp that this uploader is about to replace.
  static void account_for(const SyncContext& sync, const UploaderStamp& stamp, StampAge age);

  /// Leaves this uploader's stamp on the server, after syncing it to the ledger.
  Task<> take(const SyncContext& sync, Following following);

  enum class Run : std::uint8_t { just_created, joined };
  /// Takes the lease as a follower, and waits until the stamp of any uploader that did the same
  /// must have arrived. The lease was found vacant at `vacant_at`.
  Task<> begin_following(const SyncContext& sync, Duration vacant_at, Run run);

  /// Returns whether a peer has left a stamp since this uploader did, and so may have sent. If so,
  /// the ledger has accounted for it. Throws `RemoteLeaseHeld` if the peer is following the run.
  Task<bool> peer_has_stamped(const SyncContext& sync);

  /// Renews a follower's stamp in the middle of a pass. If a peer holds the lease, this gives up
  /// the ledger's lease instead, which stops the senders.
  Task<> renew(const SyncContext& sync);

  /// Tells the peers that this uploader has stopped following, if it was, and what it has
  /// delivered, if they cannot read its ledger.
  Task<> release(const SyncContext& sync);

  /// Call this when the server has acknowledged all points of the experiment. Later stamps then say
  /// so, because a successor cannot read back a series that the server has thinned.
  void mark_all_delivered(const store::Experiment& experiment);

  [[nodiscard]] bool is_following() const { return is_following_; }
  [[nodiscard]] bool needs_renewal(Duration now) const;

 private:
  Task<UploaderStamp> read_stamp(const SyncContext& sync);
  /// Returns the stamp that a peer has left since this uploader's, if there is one.
  Task<std::optional<UploaderStamp>> read_peer_stamp(const SyncContext& sync);

  UploaderStamp own_{.writer = store::random_hex(12)};
  bool is_following_ = false;
  Duration renewed_at_{0};
  /// The stamp of the follower that is being waited for, and when it was first seen.
  std::string awaited_;
  Duration awaited_since_{0};
};

}  // namespace waypost::uploader
