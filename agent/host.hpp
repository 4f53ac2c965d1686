#pragma once

#include "store/json.hpp"

namespace waypost::agent {

/// The detail `host`. It comes from the kernel and the environment, so no lookup can stall it.
store::Json describe_host();

/// The variables that say which job this is and what it was given. Empty outside Slurm.
store::Json describe_job();

/// This process's.
std::vector<std::string> command_words();

}  // namespace waypost::agent
