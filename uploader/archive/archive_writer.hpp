#pragma once

#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::uploader {

/// Writes what an upload would send as an offline archive of Comet's, in place of `file`. Returns a
/// sentence for each file that is left out, for its damage or for a secret.
std::vector<std::string> write_archive(store::Experiment& experiment, const store::Path& file,
                                       bool sends_secrets);

}  // namespace waypost::uploader
