// `waypost doctor`'s probe of a real Comet server. It asks what a stand-in cannot answer, such as
// how long reads lag and what happens to a batch that is sent twice.
#pragma once

#include <functional>
#include <string>

#include "uploader/comet/comet_server.hpp"

namespace waypost::uploader {

inline constexpr const char* probe_project = "waypost-probe";

/// Creates two experiments of made-up data in the project `probe_project`, and calls `say` with
/// each question and its answer. Throws `UploadAborted`.
Task<> probe(Client& client, const CometServer& server,
             std::function<void(const std::string&, const std::string&)> say);

}  // namespace waypost::uploader
