// Compares what a launch recorded of its surroundings with this machine: the commit and patch, the
// script, the packages, the data, the CPU and Waypost's version. To compare something else, add a
// `compare_` function in changes.cpp.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/repro/recorded_launch.hpp"

namespace waypost::cli {

/// Returns a message for each thing that differs, as seen from `directory`, or that cannot be
/// compared. `export_command` is the start of the command that writes one of the experiment's
/// files. The experiment may be a stranger's, so nothing that it names is run.
std::vector<std::string> changes_since(const RecordedLaunch& launch, const Path& directory,
                                       const std::string& export_command);

}  // namespace waypost::cli
