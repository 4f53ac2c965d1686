// The environment variables that can change a run's numbers, such as `OMP_NUM_THREADS`. A run
// records them, so that `waypost repro` can set them again. To record another, add its name to
// `allowed_variables` in env_allowlist.cpp.
#pragma once

#include <map>
#include <string>

namespace waypost::store {

/// Returns the names and values of those listed variables that are set, and of any that the user
/// names in `WAYPOST_CAPTURE_VARIABLES`. The values are not masked.
std::map<std::string, std::string> allowlisted_variables();

}  // namespace waypost::store
