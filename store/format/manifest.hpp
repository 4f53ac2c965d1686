#pragma once

#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/hash.hpp"
#include "store/secrets/redactor.hpp"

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
  /// The files that hold a secret, relative to the folder.
  std::vector<Path> secret_files;
};

/// Hashes and syncs everything below `folder`, and in the same pass searches it for the secrets of
/// `redactor`, if one is given. Throws `invalid` if there is no file, or something that is neither
/// a plain file nor a folder.
NewManifest build_manifest(const Path& folder, const Redactor* redactor = nullptr);

/// The document that lists these files.
std::string encode_manifest(const std::vector<ManifestEntry>& entries);

/// Throws `damaged` unless the manifest is there and has the content hash `hash`.
std::vector<ManifestEntry> read_manifest(const Path& folder, std::string_view hash);

}  // namespace waypost::store
