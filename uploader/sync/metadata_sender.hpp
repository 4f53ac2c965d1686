// Sends metadata items: parameters, others, tags and the like. They are safe to repeat, so none is
// ever in doubt, and the ledger records each one after the server has acknowledged it.
#pragma once

#include <vector>

#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Sends the items, several requests at a time. Neighbouring parameters share a request, which is
/// halved if the server refuses its content, so that one bad item holds up no other. Throws
/// `UploadAborted`.
Task<> send_metadata(const SyncContext& sync, std::vector<MetadataItem> items);

/// Sends all items that are due. An outdated copy first reads back, and adds only those of which
/// the server has no value.
Task<> send_due_metadata(const SyncContext& sync);

}  // namespace waypost::uploader
