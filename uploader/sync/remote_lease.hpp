#pragma once

#include <stdexcept>

#include "store/base/hash.hpp"
#include "uploader/sync/sync_context.hpp"
#include "uploader/sync/uploader_stamp.hpp"

namespace waypost::uploader {

/// An uploader with another ledger follows the run, so this one must not send.
class LeaseHeld : public std::runtime_error {
 public:
  LeaseHeld()
      : std::runtime_error(
            "an uploader with another ledger is following it, and sends what is left; upload again "
            "when that one has stopped") {}
};

/// One uploader's right to send an experiment, among uploaders whose ledgers share no files.
///
/// An uploader that follows a run says so in the marker on Comet, and renews that regularly. Others
/// with a copy of the same experiment send nothing until the marker is released or stops changing.
/// Comet has no atomic update, so the last marker wins: each uploader reads it before every pass,
/// and one that takes over reads back what its predecessor sent. The tasks throw `UploadAborted`,
/// `Error` and `LeaseHeld`.
class Lease {
 public:
  /// Returns Comet's marker once no other uploader holds the lease. With `waits`, this takes the
  /// time to tell an active holder from one that has died; otherwise later calls find that out.
  Task<UploaderStamp> await_vacancy(const SyncContext& pass, bool waits);
  /// Unless the ledger knows the marker, notes that it knows only a part of what Comet has.
  /// `has_just_begun` says that the experiment appeared on Comet a moment ago.
  static void note_marker(const SyncContext& pass, const UploaderStamp& marker,
                          bool has_just_begun);

  /// Leaves this uploader's marker. `follows` says that it will also send what is not logged yet.
  Task<> take(const SyncContext& pass, bool follows);
  /// Takes the lease as a follower, after a look at Comet at `looked_at` found it vacant, and waits
  /// until the marker of an uploader that did the same must have arrived. `is_new` says that this
  /// one has just registered the experiment.
  Task<> begin_following(const SyncContext& pass, Duration looked_at, bool is_new);
  /// Whether another copy's ledger has left a marker since, and may have sent. That is then noted.
  Task<bool> has_been_overtaken(const SyncContext& pass);
  /// For the middle of a pass. Renews the marker of a follower. If another uploader holds the
  /// lease, it ends the ledger's claim instead, which stops the senders.
  Task<> keep(const SyncContext& pass);
  /// Tells the others that this uploader has stopped following, if it was.
  Task<> release(const SyncContext& pass);

  /// Comet has acknowledged all points of the experiment as it is now. Later markers say so, since
  /// a successor cannot read back a series that Comet has thinned.
  void note_all_delivered(const store::Experiment& experiment);

  [[nodiscard]] bool is_following() const { return is_following_; }
  [[nodiscard]] bool needs_renewal(Duration now) const;

 private:
  /// The marker that another copy's ledger has left since this one's, if there is one.
  [[nodiscard]] Task<std::optional<UploaderStamp>> read_rival(const SyncContext& pass) const;

  UploaderStamp own_{.writer = store::random_hex(12)};
  bool is_following_ = false;
  Duration renewed_at_{0};
  /// The marker of the follower that is waited for, and when it was first seen.
  std::string awaited_;
  Duration awaited_since_{0};
};

/// Keeps an older copy of the experiment from undoing what this one is about to send.
void note_newest(const SyncContext& pass);

}  // namespace waypost::uploader
