// Reads the framing of a TensorBoard event file, which is TFRecord: each record has a length, a
// checksum of the length, its bytes, and a checksum of those. tensorboard_file.hpp interprets them.
#pragma once

#include <functional>
#include <string_view>

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// The size of a record's length and the length's checksum.
inline constexpr std::size_t event_header_bytes = 12;

/// Whether the bytes begin with a length and its correct checksum.
bool starts_event_record(std::string_view bytes);

/// Calls `on_record` with each intact record. After damage it searches for the next record, and
/// reports a problem; it does the same if `on_record` throws `damaged`. A torn end and records of
/// more than 16 MiB are skipped with a warning. Throws `io`.
Diagnostics for_each_event_record(const Path& file,
                                  const std::function<void(std::string_view)>& on_record);

}  // namespace waypost::store::imports
