// Recognizes the files and folders of the trackers that cannot be imported: MLflow, W&B, Aim and
// Neptune. A table among a run's artifacts is not the run, so `import` names these paths and takes
// nothing from inside them. When one of them gets a format, remove its test here.
#pragma once

#include <string_view>

#include "store/base/files.hpp"

namespace waypost::store::imports {

/// Returns the name of the tracker that wrote this file or folder, such as "MLflow". Returns empty
/// text for any other path, or one that cannot be read.
std::string_view unread_tracker_of(const Path& path);

/// Like `unread_tracker_of`, but also tries each folder above the path, which must exist.
std::string_view unread_tracker_around(const Path& path);

}  // namespace waypost::store::imports
