#pragma once

#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Acknowledges the files that Comet lists, because another ledger may have sent them.
Task<> find_delivered_files(const SyncContext& pass);

/// Sends the files that are due, several at a time. One that is damaged or refused holds up no
/// other. One whose name Comet will not take twice goes under a distinct name. Throws
/// `UploadAborted`.
Task<> send_files(const SyncContext& pass);

}  // namespace waypost::uploader
