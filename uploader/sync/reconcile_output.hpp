#pragma once

#include "uploader/sync/sync_context.hpp"

// Finding pieces of console output in the one text that Comet gives back. Where the text leaves a
// doubt, a piece counts as not found: a repeat is better than a loss. Both throw `UploadAborted`.
namespace waypost::uploader {

/// Leaves no piece in doubt. Those that it never finds are due again, as possible repeats.
Task<> settle_output(const SyncContext& pass);

/// Looks for the pieces that another ledger may have sent.
Task<> find_delivered_output(const SyncContext& pass);

}  // namespace waypost::uploader
