// Sends the files that plan/outgoing_files.hpp has as due. A file has an id, so it is safe to
// repeat and is never in doubt. Its hash is checked and it is searched for secrets before it
// leaves.
#pragma once

#include "uploader/plan/outgoing_files.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Reads the server's list of files, in which those of `sought` that it has joined are listed too.
Task<std::optional<RemoteFiles>> list_files(const SyncContext& sync,
                                            std::span<const OutgoingFile> sought);

/// Acknowledges the due files that the server lists, because a peer may have sent them.
Task<> find_delivered_files(const SyncContext& sync);

/// Sends the due files, several at a time. A file that is damaged or refused holds up no other. One
/// whose name the server will not take twice is sent under a distinct name. What must wait for the
/// server is deferred. Throws `UploadAborted`.
Task<> send_files(const SyncContext& sync);

/// Checks the file's hash, and in the same pass searches it for secrets. It reads in pieces, so
/// that the requests in flight are served meanwhile.
Task<> read_through(const SyncContext& sync, FilteredFile& filtered);

}  // namespace waypost::uploader
