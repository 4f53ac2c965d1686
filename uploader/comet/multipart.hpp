// Comet's side of sending a large file in parts: it asks for the S3 addresses, lets
// sync/part_upload.hpp send the parts, and completes the upload. Those hosts get none of Comet's
// headers. If S3 fails while Comet works, the file is sent through Comet instead.
#pragma once

#include "uploader/comet/comet_requests.hpp"

namespace waypost::uploader {

/// Returns Comet's answer if it took the file, says that it exists, or is at a limit. Otherwise
/// this way has failed, and the caller must send the file through Comet. Throws `UploadAborted`.
Task<std::optional<RequestResult>> send_in_parts(Client& client, const CometRequests& requests,
                                                 Destination& destination, const OutgoingFile& file,
                                                 const FileObserver& observer);

}  // namespace waypost::uploader
