// Lists the installed Python packages without running Python. A run records the list, and `waypost
// repro` compares it with the present one, so both must find packages in the same way.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/base/files.hpp"

namespace waypost::agent {

/// Returns each package's version by its name, in lower case and with `-` for `_`. `folders` is
/// Python's `sys.path`: the first folder that has a package wins, and one that cannot be listed is
/// skipped. Only the names of the metadata folders are read, because opening each of them is slow
/// on a shared filesystem.
WAYPOST_API std::map<std::string, std::string> installed_packages(const std::vector<Path>& folders);

}  // namespace waypost::agent
