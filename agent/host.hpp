#pragma once

#include "store/json.hpp"

namespace waypost::agent {

/// The detail `host`. It comes from the kernel and the environment, so no lookup can stall it.
store::Json describe_host();

/// The variables that say which job this is and what it was given. Empty outside Slurm.
store::Json describe_job();

/// The detail `launch`: what `waypost repro` needs besides the command. The command of a wrapper
/// has its launcher in it.
store::Json describe_launch(bool is_wrapped, bool is_wrapper);

/// Of a process, by its name in /proc.
std::vector<std::string> command_words(const std::string& process = "self");

}  // namespace waypost::agent
