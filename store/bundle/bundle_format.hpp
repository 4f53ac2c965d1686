#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"

// What a bundle's writer and reader share. docs/store-format.md describes the bytes.
//
// It is not a zip or a tar, so that a checkpoint is sent from where it lies on the stick, across
// the parts, and so that every byte is under a checksum.
namespace waypost::store {

inline constexpr std::string_view bundle_magic = "WAYPOSTB";
inline constexpr std::size_t bundle_header_bytes = 44;
inline constexpr std::size_t bundle_parts_max = 999;
inline constexpr std::size_t bundle_index_bytes_max = 256 * mebibyte;

struct BundleHeader {
  /// Of all parts together.
  std::uint64_t total_bytes = 0;
  std::uint64_t index_bytes = 0;
  /// Of each part but the last.
  std::uint64_t part_bytes = 0;
};

std::string encode_bundle_header(const BundleHeader& header);
/// Throws `damaged` or `newer_format`. `file` is for the message.
BundleHeader decode_bundle_header(std::string_view bytes, const Path& file);

/// `FILE`, `FILE.002`, `FILE.003` and so on, for `index` from 0.
Path bundle_part(const Path& first, std::size_t index);

}  // namespace waypost::store
