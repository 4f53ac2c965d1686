#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/store.hpp"
#include "uploader/net/client.hpp"
#include "uploader/plan/report.hpp"

namespace waypost::uploader {

struct PullResult {
  /// What the store lacked.
  UploadCounts amount{};
  std::optional<std::int64_t> checkpoint_step{};
  std::vector<std::string> remarks{};
};

/// Adds what the store lacks of an experiment on Comet, marked as delivered: its metrics,
/// parameters, others, tags, plain files and last checkpoint. It all comes, or nothing does.
/// Throws `Error` or `UploadAborted`.
Task<PullResult> pull(Client& client, std::string key, const store::Store& store);

}  // namespace waypost::uploader
