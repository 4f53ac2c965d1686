#pragma once

#include "uploader/plan/outgoing_files.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

bool goes_in_parts(const SyncContext& pass, const OutgoingFile& file);

/// Sends the parts straight to the addresses that Comet names, which get none of Comet's headers.
/// Returns Comet's answer if it took the file or says that it exists. Otherwise this did not work,
/// and the file must go through Comet. Throws `UploadAborted`.
Task<std::optional<RequestResult>> send_in_parts(const SyncContext& pass, const OutgoingFile& file);

}  // namespace waypost::uploader
