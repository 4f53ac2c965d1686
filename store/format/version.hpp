// The check that every reader of a stored file makes first. The version itself is `format_version`
// in store/base/limits.hpp. Every earlier version stays readable.
#pragma once

#include <cstdint>
#include <filesystem>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {

/// Throws `newer_format` if `version` is from a later release. `file` is used only in the message.
inline void check_format_version(std::uint64_t version, const std::filesystem::path& file) {
  if (version <= format_version) return;
  throw Error(ErrorKind::newer_format,
              concat(file, " has format version ", version, ", and this Waypost reads up to ",
                     format_version, "; upgrade Waypost"));
}

}  // namespace waypost::store
