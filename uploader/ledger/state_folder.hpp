// The state folder holds what the uploader cannot keep in a store. It may hold copies of private
// data, so only its owner may look inside.
#pragma once

#include <string_view>

#include "store/base/files.hpp"

namespace waypost::uploader {

/// The subfolder for the ledgers of stores that are read-only or full.
inline constexpr std::string_view fallback_ledgers_folder = "ledgers";
/// The subfolder for the records of bundles and archives that were uploaded.
inline constexpr std::string_view carried_folder = "carried";
/// The subfolder for the progress of files that are sent in parts.
inline constexpr std::string_view parts_folder = "parts";

/// Returns `$XDG_STATE_HOME/waypost` or its default, or an empty path if there is no home.
Path state_folder();

/// Gives mode 700 to the state folder and the first two subfolders, as far as they exist and are
/// the user's own.
void restrict_state_folder();

/// Makes one of the subfolders and returns it. Throws `io` unless it then has mode 700.
Path make_state_folder(std::string_view name);

}  // namespace waypost::uploader
