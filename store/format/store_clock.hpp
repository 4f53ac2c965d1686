// Compares this host's clock with the one that stamps the store's files, which is the file
// server's. All hosts share that clock, so a reader can tell how long a writer elsewhere has been
// silent, although either of their own clocks may be wrong.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "store/base/files.hpp"

namespace waypost::store {

/// Clocks that differ by no more than this count as equal.
inline constexpr std::chrono::seconds clock_tolerance{10};

/// Returns how far this host's clock is behind the filesystem's, or nothing if `file` cannot be
/// written. It sets the file's modification time to find that out.
std::optional<std::int64_t> measure_clock_offset_ms(const Path& file);

/// Returns the same for the store at `root`, from its file of change hints. A process measures at
/// most once a minute.
std::optional<std::int64_t> reader_clock_offset_ms(const Path& root);

}  // namespace waypost::store
