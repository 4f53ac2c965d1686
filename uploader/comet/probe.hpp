#pragma once

#include <functional>
#include <string>

#include "uploader/net/client.hpp"

namespace waypost::uploader {

inline constexpr const char* probe_project = "waypost-probe";

/// Finds out what only a real server can say, with two experiments of made-up data in the project
/// `probe_project`. `say` gets each question with its answer. Throws `UploadAborted`.
Task<> probe(Client& client, std::function<void(const std::string&, const std::string&)> say);

}  // namespace waypost::uploader
