#pragma once

#include <span>

#include "uploader/plan/metadata_items.hpp"
#include "uploader/sync/sync_context.hpp"

// Sending what is harmless to repeat. These throw `UploadAborted`.
namespace waypost::uploader {

/// One that keeps failing while the server answers others comes back as it last went.
Task<RequestResult> send_errand(const SyncContext& pass, const HttpRequest& request);

/// Several at a time. One that is refused holds up no other.
Task<> send_details(const SyncContext& pass, std::vector<MetadataItem> details);

}  // namespace waypost::uploader
