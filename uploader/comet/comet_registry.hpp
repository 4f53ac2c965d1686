// Artifacts on Comet. A model becomes a version in the model registry, and anything else an
// artifact. Comet numbers versions itself, so an artifact's version is found by an alias that holds
// its digest, and a model's by its comment.
#pragma once

#include <memory>

#include "uploader/comet/comet_requests.hpp"

namespace waypost::uploader {

/// The files go through `destination`. All arguments must outlive the result.
std::unique_ptr<ArtifactRegistry> comet_registry(Client& client, const CometRequests& requests,
                                                 Destination& destination);

}  // namespace waypost::uploader
