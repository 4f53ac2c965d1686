#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uploader/comet/read_api.hpp"

// Choosing among an experiment's assets on Comet, and fetching them.
namespace waypost::uploader {

struct RemoteFile {
  std::string id;
  /// Inside its checkpoint's folder, or else its name. It is the server's word, and not checked.
  std::string path;
  std::uint64_t bytes = 0;
  int rank = 0;
  /// Empty unless Waypost sent it.
  std::string hash{};
};

struct RemoteCheckpoint {
  std::int64_t step = 0;
  std::int64_t saved_ms = 0;
  std::optional<double> score{};
  std::optional<bool> higher_is_better;
  std::vector<RemoteFile> files{};
};

RemoteFile remote_file(const store::Json& asset);

/// The last of Waypost's checkpoints that is all there. With none of those, the model files of the
/// highest step. Each one that is passed over gets a sentence in `remarks`.
std::optional<RemoteCheckpoint> last_checkpoint(const Listing& assets,
                                                std::vector<std::string>& remarks);

/// A redirect is followed, but no other host gets Comet's headers. Throws `Error` unless the file
/// has the size and hash that it should, or `UploadAborted`.
Task<> download(Client& client, const CometRequests& protocol, RemoteFile file, store::Path target);

}  // namespace waypost::uploader
