#pragma once

#include "uploader/sync/remote_lease.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// What an uploader tells Comet and other uploaders of itself, and how long it waits for those.
struct Intent {
  /// What it sends was recorded earlier.
  bool is_offline = false;
  /// It will also send what is not logged yet.
  bool follows = false;
  /// See `Lease::await_vacancy`.
  bool waits_for_lease = false;
};

/// Registers the experiment on Comet or joins it there, as its start mode says, and takes the
/// lease. `look_up` is Comet's answer about the key. Returns whether it was registered just now.
/// Throws `UploadAborted`, `LeaseHeld`, or `Error` if Comet or the mode refuses.
Task<bool> shake_hands(const SyncContext& pass, Lease& lease, const RequestResult& look_up,
                       Intent intent);

}  // namespace waypost::uploader
