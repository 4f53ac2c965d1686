#pragma once

#include <string_view>

#include "store/base/files.hpp"

// Where the uploader keeps what it cannot keep in a store. Only its owner may look inside.
namespace waypost::uploader {

/// Holds the ledgers of read-only stores.
inline constexpr std::string_view outside_ledgers_folder = "ledgers";
/// Holds the records of bundles and archives that were uploaded.
inline constexpr std::string_view carried_folder = "carried";

/// `$XDG_STATE_HOME/waypost`, or empty if there is no home.
store::Path state_folder();

/// Gives mode 700 to the state folder and to those two inside it, as far as they exist and are the
/// user's own.
void restrict_state_folder();

/// Makes one of those two folders and returns it. Throws `io` unless it then has mode 700.
store::Path make_state_folder(std::string_view name);

}  // namespace waypost::uploader
