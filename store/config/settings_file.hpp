// Edits the user's `.comet.config`, for `waypost login`. Reading settings is in settings.hpp.
#pragma once

#include <map>
#include <string>

#include "store/base/files.hpp"

namespace waypost::store {

/// Sets these lower-case keys under `[comet]` in an INI file, creating the file if need be. Its
/// other lines stay, in UTF-8 with `\n` for line ends. The file is replaced atomically, and its old
/// bytes are kept beside it with the suffix `.bak`. Only the owner may read either. The call
/// changes the umask for a moment, so no other thread may be creating files. Throws `io`.
void save_settings(const Path& file, const std::map<std::string, std::string>& values);

}  // namespace waypost::store
