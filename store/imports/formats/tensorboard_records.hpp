#pragma once

#include <functional>
#include <string_view>

#include "store/imports/source/source_log.hpp"

// The framing of a TensorBoard event file: records, each with a length and two checksums.
namespace waypost::store::imports {

inline constexpr std::size_t event_header_bytes = 12;

/// Whether the bytes begin with a length and its checksum.
bool starts_event_record(std::string_view bytes);

/// Gives each intact record, and goes on after damage. `on_record` may throw `damaged`.
Diagnostics for_each_event_record(const Path& file,
                                  const std::function<void(std::string_view)>& on_record);

}  // namespace waypost::store::imports
