// Tells the server whether the run is going, and how it ended. plan/run_state.hpp decides when that
// is due. A refusal is added to the report, and both tasks throw `UploadAborted`.
#pragma once

#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// The server shows a run as running for as long as heartbeats keep coming.
Task<> send_heartbeat(const SyncContext& sync, bool is_offline);

/// Call this after everything else, so that the server shows no end while data is on its way,
/// unless there may be no later chance.
Task<> send_end_if_due(const SyncContext& sync, bool is_offline);

}  // namespace waypost::uploader
