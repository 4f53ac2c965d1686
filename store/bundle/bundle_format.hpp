// A bundle is one file, or a numbered series of parts, that carries experiments between stores. It
// has a header, the bytes of all entries, and an index. This file has what bundle_writer.hpp and
// bundle_reader.hpp share, and docs/internals/store-format.md describes the bytes.
//
// A bundle is not a zip or a tar, so that a checkpoint can be uploaded from where it lies on the
// stick, across the parts, and so that every byte is under a checksum.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"

namespace waypost::store {

inline constexpr std::string_view bundle_magic = "WAYPOSTB";
inline constexpr std::size_t bundle_header_bytes = 44;
inline constexpr std::size_t bundle_parts_max = 999;
inline constexpr std::size_t bundle_index_bytes_max = 256 * mebibyte;

struct BundleHeader {
  /// The size of all parts together.
  std::uint64_t total_bytes = 0;
  /// The size of the index, which ends the bundle.
  std::uint64_t index_bytes = 0;
  /// The size of each part but the last.
  std::uint64_t part_bytes = 0;
  /// Each member has a version of its own. This one says only which members there may be.
  std::uint32_t version = format_version;
};

std::string encode_bundle_header(const BundleHeader& header);
/// Reads the header of a bundle's first part. Throws `damaged` or `newer_format`.
BundleHeader read_bundle_header(const Path& file);

/// Returns `FILE`, `FILE.002`, `FILE.003` and so on, for `index` from 0.
Path bundle_part(const Path& first, std::size_t index);

}  // namespace waypost::store
