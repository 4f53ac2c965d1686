#pragma once

#include <cstdint>
#include <filesystem>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {

inline void check_format_version(std::uint64_t version, const std::filesystem::path& file) {
  if (version <= format_version) return;
  throw Error(ErrorKind::newer_format,
              concat(file, " has format version ", version, ", and this Waypost reads up to ",
                     format_version, "; upgrade Waypost"));
}

}  // namespace waypost::store
