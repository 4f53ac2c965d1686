#pragma once

#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/json.hpp"

namespace waypost::agent {

/// The detail `host`. It comes from the kernel and the environment, so no lookup can stall it.
store::Json describe_host();

/// The variables that say which job this is and what it was given. Empty outside Slurm.
store::Json describe_job();

/// The command, with its directory, its variables and its launcher.
store::Json describe_start(const std::vector<std::string>& command);

/// The folder from which the program with this command was started, though it may have left it.
store::Path starting_directory(const std::vector<std::string>& command);

/// Of a process, by its name in /proc.
std::vector<std::string> command_words(const std::string& process = "self");

}  // namespace waypost::agent
