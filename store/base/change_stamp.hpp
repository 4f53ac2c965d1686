#pragma once

#include <cstdint>

#include "store/base/files.hpp"

namespace waypost::query {

/// Of the names, sizes and times of the files in an experiment's or a ledger's folder. It changes
/// with whatever is written there, and takes microseconds. Take it before reading them.
std::uint64_t change_stamp_of(const store::Path& folder);

}  // namespace waypost::query
