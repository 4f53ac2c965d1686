#pragma once

#include "uploader/pull/pull.hpp"
#include "uploader/pull/pull_staging.hpp"

namespace waypost::uploader {

/// What the stages of one pull share.
struct Pull {
  Client& client;
  const Protocol& protocol;
  PulledLaunch& launch;
  Pulled& result;
};

// Each adds what the store lacks to the launch, and throws `Error` or `Halt` if it cannot get it.
Task<> pull_points(const Pull& pull, const Listing& summary);
Task<> pull_checkpoint(const Pull& pull, const Listing& assets);
Task<> pull_files(const Pull& pull, const Listing& assets);

}  // namespace waypost::uploader
