#pragma once

#include <string>
#include <vector>

#include "store/files.hpp"
#include "store/hash.hpp"

// The list of hashes that makes a checkpoint's folder count.
namespace waypost::store {

inline constexpr std::string_view manifest_name = ".waypost-manifest.json";

struct ManifestEntry {
  Path relative_path;
  FileDigest digest;
};

struct NewManifest {
  std::string document;
  std::uint64_t bytes = 0;
};

/// Hashes and syncs everything below `folder`. Throws `invalid` if there is no file, or something
/// that is neither a plain file nor a folder.
NewManifest describe_and_sync(const Path& folder);

/// Throws `damaged` unless the manifest is there and has the content hash `hash`.
std::vector<ManifestEntry> read_manifest(const Path& folder, std::string_view hash);

}  // namespace waypost::store
