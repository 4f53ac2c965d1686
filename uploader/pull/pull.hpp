// `waypost pull`: brings an experiment from Comet into a store, so that training can resume from
// it. The pull is put together in a temporary folder (pull_staging.hpp) by the stages of
// pull_stages.hpp, and then merged like a bundle.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/index/store.hpp"
#include "uploader/comet/comet_server.hpp"
#include "uploader/plan/report.hpp"

namespace waypost::uploader {

struct PullResult {
  /// What the store lacked.
  UploadCounts counts{};
  std::optional<std::int64_t> checkpoint_step{};
  std::vector<std::string> remarks{};
};

/// Adds what the store lacks of an experiment: its metrics, parameters, others, tags, plain files
/// and last checkpoint. All of that is marked as delivered, so that an upload does not send it
/// back. If this throws `Error` or `UploadAborted`, nothing has been added.
Task<PullResult> pull(Client& client, const CometServer& server, std::string key,
                      const store::Store& store);

}  // namespace waypost::uploader
