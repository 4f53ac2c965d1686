// Describes the libraries and the devices that this trainer would use, for `waypost doctor`.
#pragma once

#include <string>

namespace waypost::trainer {

/// Returns one line of JSON, whose fields docs/reference/json-output.md lists. The versions and the
/// paths are those that this process has loaded, which need not be those that it was built with.
std::string describe_installation();

}  // namespace waypost::trainer
