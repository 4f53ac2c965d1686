#pragma once

#include <string>
#include <vector>

#include "store/experiment.hpp"

namespace waypost::uploader {

/// Writes what an upload would send as an offline archive of Comet's, in place of `file`. Returns a
/// sentence for each file that is damaged and left out.
std::vector<std::string> write_archive(store::Experiment& experiment, const store::Path& file);

}  // namespace waypost::uploader
