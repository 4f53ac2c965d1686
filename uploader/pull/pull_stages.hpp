// The stages of a pull, which pull.cpp runs in order. To pull another kind of data, add a stage
// here, and mark what it adds as delivered in `PullStaging::receipt`.
#pragma once

#include "uploader/comet/comet_requests.hpp"
#include "uploader/comet/read_api.hpp"
#include "uploader/pull/pull.hpp"
#include "uploader/pull/pull_staging.hpp"

namespace waypost::uploader {

/// What the stages of one pull share.
struct PullContext {
  Client& client;
  const CometRequests& requests;
  PullStaging& staging;
  PullResult& result;
};

// Each stage adds what the store lacks to the staging, and throws `Error` or `UploadAborted` if it
// cannot get it. `summary` and `assets` are Comet's lists of metrics and of files.
Task<> pull_points(const PullContext& pull, const Listing& summary);
Task<> pull_checkpoint(const PullContext& pull, const Listing& assets);
Task<> pull_files(const PullContext& pull, const Listing& assets);

}  // namespace waypost::uploader
