#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/base/files.hpp"

// The files that are known by their names to hold credentials, such as `.env` and `id_rsa`.
namespace waypost::store {

/// Goes by the path alone: the file's name, or a folder such as `.ssh` that it lies in.
bool is_credential_file(const Path& path);

/// Cuts a git patch before each `diff --git` line, so that each part is about one file.
std::vector<std::string_view> files_of_patch(std::string_view patch);

/// Replaces the changes to credential files and to binary files, in which nothing can be masked, by
/// a line that names the file. `git apply` ignores those lines.
std::string without_private_files(std::string_view patch);

}  // namespace waypost::store
