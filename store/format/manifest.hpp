// A checkpoint's manifest lists the hash and the size of every file in one rank's folder. It is
// written last, so a folder without one is an interrupted save. The `checkpoint` event holds the
// manifest's own hash, which ties the files to the records.
#pragma once

#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/hash.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::store {

inline constexpr std::string_view manifest_name = ".waypost-manifest.json";

struct ManifestEntry {
  Path relative_path;
  FileDigest digest;
};

/// A manifest that is not yet written.
struct NewManifest {
  /// The bytes to write to the file `manifest_name`.
  std::string document;
  std::vector<ManifestEntry> entries;
  /// The total size of the listed files.
  std::uint64_t bytes = 0;
  /// The files that hold a secret, relative to the folder.
  std::vector<Path> secret_files;
};

/// Hashes and syncs everything below `folder`, and in the same pass searches it for the secrets of
/// `redactor`, if one is given. A manifest that is already there is removed. Throws `invalid` if
/// there is no file, or if there is something that is neither a plain file nor a folder.
NewManifest build_manifest(const Path& folder, const Redactor* redactor = nullptr);

/// Returns the document that lists these files.
std::string encode_manifest(const std::vector<ManifestEntry>& entries);

/// Returns the entries of the manifest in `folder`, without reading the files. Throws `damaged`
/// unless the manifest is there and has the content hash `hash`.
std::vector<ManifestEntry> read_manifest(const Path& folder, std::string_view hash);

}  // namespace waypost::store
