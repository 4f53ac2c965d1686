// Sends console output. Like points, output is not safe to repeat, so each batch is in doubt on
// disk before it leaves, and reconcile_output.hpp settles a batch that got no reply.
#pragma once

#include "uploader/net/rate_limiter.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Sends one batch at a time, so that a doubt is always about the end of the server's text. A
/// refused batch is halved until the chunk that is the cause is found, and recorded as
/// rejected. What must wait for the limiter or the server is deferred. Throws `UploadAborted`.
Task<> send_output(const SyncContext& sync, RateLimiter& limiter);

}  // namespace waypost::uploader
