// Recognizes the files that hold credentials by their names, such as `.env` and `id_rsa`, and keeps
// their content out of git's patch. To recognize another, add a shell pattern to
// `credential_patterns` in credential_files.cpp.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/base/files.hpp"

namespace waypost::store {

/// Goes by the path alone, in any case: the file's name, or a folder such as `.ssh` that it lies
/// in.
bool is_credential_file(const Path& path);

/// Cuts a git patch before each `diff --git` line, so that each part is about one file. Other text
/// is one part. The parts point into `patch`.
std::vector<std::string_view> files_of_patch(std::string_view patch);

/// Replaces the changes to credential files and to binary files, in which nothing can be masked, by
/// a line that names the file. `git apply` ignores those lines.
std::string without_private_files(std::string_view patch);

}  // namespace waypost::store
