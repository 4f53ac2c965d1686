// Cuts pending points into batches and sends them. Points are not safe to repeat, so this is where
// "each point is sent once" is kept: the intent is on disk before the request, and a batch without
// a reply stays in doubt until reconcile.hpp has settled it.
#pragma once

#include "uploader/net/rate_limiter.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Sends each of these points once, several batches at a time. A refused batch is sent again in
/// ever smaller ones, down to the points that are the cause, which are recorded as rejected.
///
/// Returns false if it stopped because the limiter or the server asked for a wait, which it has
/// then deferred. Throws `UploadAborted`.
Task<bool> send_points(const SyncContext& sync, PointSet due, RateLimiter& limiter);

}  // namespace waypost::uploader
