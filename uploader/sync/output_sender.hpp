#pragma once

#include "uploader/net/rate_limiter.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// One batch at a time, so that a doubt is always about the last. Returns false if it stopped
/// because the pace allowed no more. Throws `UploadAborted`.
Task<bool> send_output(const SyncContext& pass, RateLimiter& pace);

}  // namespace waypost::uploader
