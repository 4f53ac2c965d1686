#pragma once

#include "uploader/pull/pull.hpp"
#include "uploader/pull/pull_staging.hpp"

namespace waypost::uploader {

/// What the stages of one pull share.
struct PullContext {
  Client& client;
  const CometRequests& protocol;
  PullStaging& launch;
  PullResult& result;
};

// Each adds what the store lacks to the launch, and throws `Error` or `UploadAborted` if it cannot
// get it.
Task<> pull_points(const PullContext& pull, const Listing& summary);
Task<> pull_checkpoint(const PullContext& pull, const Listing& assets);
Task<> pull_files(const PullContext& pull, const Listing& assets);

}  // namespace waypost::uploader
