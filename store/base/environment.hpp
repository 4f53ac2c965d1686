// Environment variables, and the user's folders that they name. Comet's settings, which may also
// come from files, are in store/config/settings.hpp.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace waypost::store {

/// Returns the variable's value, or an empty string if it is unset.
std::string get_env(const char* name);

/// Replaces a leading `~/` by the home folder. Without a home, the path is returned as it is.
std::string expand_home(const std::string& path);

/// Returns the absolute path of Waypost's folder inside an XDG base directory. That directory is
/// the one that `variable` names, or else `default_in_home` below the home folder. The result is
/// empty if neither is set. This creates nothing.
std::filesystem::path xdg_folder(const char* variable, std::string_view default_in_home);

}  // namespace waypost::store
