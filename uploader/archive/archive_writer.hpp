// Exports an experiment as one of Comet's offline archives, for a site that uploads with Comet's
// own `comet upload`. It holds what an upload would send, with the same secrets masked.
#pragma once

#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::uploader {

/// Writes the archive in place of `file`. Returns a line for each file that is left out, because it
/// is damaged or holds a secret. Throws `Error`.
std::vector<std::string> write_archive(store::Experiment& experiment, const Path& file,
                                       bool sends_secrets);

}  // namespace waypost::uploader
