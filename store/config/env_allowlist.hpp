#pragma once

#include <map>
#include <string>

namespace waypost::store {

/// The variables that can change a run's numbers: those that are set, of an allow-list and of the
/// names in `WAYPOST_CAPTURE_VARIABLES`.
std::map<std::string, std::string> allowlisted_variables();

}  // namespace waypost::store
