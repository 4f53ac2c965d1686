// The first step of talking to a server about an experiment: creating the run there or joining it,
// as the experiment's start mode allows, and taking the remote lease. The ledger has the
// registration as in doubt before the request, so a key that a lost request took is later known as
// this experiment's own.
#pragma once

#include "uploader/sync/remote_lease.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

struct RegistrationOptions {
  /// What this uploader sends was recorded earlier.
  bool is_offline = false;
  Following following = Following::no;
  RemoteLease::Wait wait = RemoteLease::Wait::across_calls;
};

/// `lookup` is the server's answer about the key. Returns whether the run was created just now.
/// Throws `UploadAborted`, `RemoteLeaseHeld`, or `Error` if the server or the start mode refuses.
Task<bool> create_or_join(const SyncContext& sync, RemoteLease& lease, const RunLookup& lookup,
                          RegistrationOptions options);

}  // namespace waypost::uploader
