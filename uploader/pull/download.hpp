// Chooses the checkpoint to pull among an experiment's assets on Comet, and downloads one file.
// Names, sizes and redirects all come from the server, and are not trusted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uploader/comet/comet_requests.hpp"
#include "uploader/comet/read_api.hpp"

namespace waypost::uploader {

struct RemoteFile {
  std::string id;
  /// The path inside the checkpoint's folder, or else the file's name. The caller must check it.
  std::string path;
  std::uint64_t bytes = 0;
  std::int64_t created_ms = 0;
  int rank = 0;
  /// The content hash. Empty unless Waypost sent the file.
  std::string hash{};
};

struct RemoteCheckpoint {
  std::int64_t step = 0;
  std::int64_t saved_ms = 0;
  std::optional<double> score{};
  std::optional<bool> higher_is_better;
  std::vector<RemoteFile> files{};
};

/// Reads one entry of Comet's list of assets.
RemoteFile remote_file(const Json& asset);

/// Returns the last of Waypost's checkpoints that is complete or, with none of those, the model
/// files of the highest step, or else the newest model without a step. Each incomplete checkpoint,
/// and each other model, gets a line in `remarks`.
std::optional<RemoteCheckpoint> last_checkpoint(const Listing& assets,
                                                std::vector<std::string>& remarks);

/// Writes the file to `target`. A redirect is followed, but no other host gets Comet's headers.
/// Throws `UploadAborted`, or `Error` unless the file has the size and hash that it should.
Task<> download(Client& client, const CometRequests& requests, RemoteFile file, Path target);

}  // namespace waypost::uploader
