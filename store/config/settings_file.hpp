#pragma once

#include <map>
#include <string>

#include "store/base/files.hpp"

namespace waypost::store {

/// Sets these keys under `[comet]` in an INI file, which only its owner may then read. Its other
/// lines stay, and the file as it was is kept beside it, ending in `.bak`.
void save_settings(const Path& file, const std::map<std::string, std::string>& values);

}  // namespace waypost::store
