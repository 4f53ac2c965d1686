// The versions of stored files. The newest is `format_version` in store/base/limits.hpp, and every
// earlier one stays readable. The two sides of an air gap are upgraded on different days, so a file
// that uses nothing newer is written in the first version.
#pragma once

#include <cstdint>
#include <filesystem>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/event_kind.hpp"

namespace waypost::store {

inline constexpr std::uint32_t first_format_version = 1;

/// Whether a reader of the first version takes this event as it is meant. It may ignore a field
/// that changes no point and no checkpoint.
bool fits_first_version(EventKind kind, std::string_view json);

/// Throws `newer_format` if `version` is from a later release. `file` is used only in the message.
inline void check_format_version(std::uint64_t version, const std::filesystem::path& file) {
  if (version <= format_version) return;
  throw Error(ErrorKind::newer_format,
              concat(file, " has format version ", version, ", and this Waypost reads up to ",
                     format_version, "; upgrade Waypost"));
}

}  // namespace waypost::store
