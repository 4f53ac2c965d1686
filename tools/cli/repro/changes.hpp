#pragma once

#include <string>
#include <vector>

#include "tools/cli/repro/recorded_launch.hpp"

namespace waypost::cli {

/// A sentence for each thing that differs here from where the launch ran, as seen from `directory`.
/// `export_command` begins the command that writes one of the experiment's files. It runs nothing
/// that the experiment names.
std::vector<std::string> changes_since(const RecordedLaunch& original, const store::Path& directory,
                                       const std::string& export_command);

}  // namespace waypost::cli
