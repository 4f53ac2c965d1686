// Sends a large file in parts, straight to the S3 addresses that Comet names. Those hosts get none
// of Comet's headers. If anything about this fails, the file is sent through Comet instead.
#pragma once

#include "uploader/comet/comet_requests.hpp"

namespace waypost::uploader {

/// Returns Comet's answer if it took the file or says that it exists. Otherwise this way has
/// failed, and the caller must send the file through Comet. Throws `UploadAborted`.
Task<std::optional<RequestResult>> send_in_parts(Client& client, const CometRequests& requests,
                                                 Destination& destination, const OutgoingFile& file,
                                                 const FileObserver& observer);

}  // namespace waypost::uploader
