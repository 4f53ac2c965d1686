// Finds chunks of console output in the one text that a server gives back, as reconcile.hpp does
// for points. Where the text leaves a doubt, a chunk counts as not found, because a repeat is
// better than a loss. Both tasks throw `UploadAborted`.
#pragma once

#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Leaves no chunk in doubt. Those that the server never shows are due again, as possible repeats.
Task<> reconcile_output_in_doubt(const SyncContext& sync);

/// Looks for the chunks that a peer may have sent.
Task<> find_delivered_output(const SyncContext& sync);

}  // namespace waypost::uploader
