#pragma once

#include "uploader/net/rate_limiter.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// The id under which a pass notes that Comet rejected points.
inline constexpr const char* rejected_points_id = "points";

/// Sends each of these points once, several batches at a time. The ledger has a batch as in doubt
/// before it leaves, and keeps it so unless the reply says what became of it. A refused batch is
/// sent again in ever smaller ones, down to the points that are the cause.
///
/// Returns false if it stopped because the pace allowed no more. Throws `UploadAborted`.
Task<bool> send_points(const SyncContext& pass, PointSet due, RateLimiter& pace);

}  // namespace waypost::uploader
