#pragma once

#include <string_view>

#include "store/base/files.hpp"

// The files and folders of trackers whose runs cannot be imported. A table among their artifacts is
// not the run, so `import` names them and takes nothing from them.
namespace waypost::store::imports {

/// The tracker that wrote this file or folder, such as "MLflow". Empty for any other.
std::string_view unread_tracker_of(const Path& path);

/// The same for the path or any folder above it.
std::string_view unread_tracker_around(const Path& path);

}  // namespace waypost::store::imports
