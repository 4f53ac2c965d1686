#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Empty unless it is a TensorBoard event file. `start` is its first 64 bytes.
std::optional<SourceLog> as_event_file(const Path& file, std::string_view start);

}  // namespace waypost::store::imports
