// Sends the artifacts that an experiment has made, and tells the server which it has used. A
// version goes once, whichever experiment has it first, because the server is asked for its digest
// before.
#pragma once

#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Sends what is due. With `--verify`, it also looks again for all that was sent.
Task<> send_artifacts(const SyncContext& sync);

}  // namespace waypost::uploader
