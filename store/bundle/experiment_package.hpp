// A package is an experiment in transit: a list of files with their hashes, whose bytes stay where
// they are. Bundles, Comet archives, pulls and imported logs all become packages, and enter a store
// through merging.hpp. The content of a package is not trusted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/file_extents.hpp"

namespace waypost::store {

/// One file of a package.
struct PackageEntry {
  /// A merge moves files in this order, so that each arrives before anything that names it.
  enum class Kind : std::uint8_t {
    /// A logged file, or one of a checkpoint or an artifact.
    payload,
    manifest,
    creation_record,
    sidecar,
    database,
    receipt,
  };

  /// The file's path inside the experiment's folder.
  std::string path;
  FileDigest digest;
  FileExtents content;
};

/// Returns nothing for a path that an experiment's folder has no use for, or that would lead out of
/// it. A new kind of file must be added here before it can travel.
std::optional<PackageEntry::Kind> kind_of_entry(std::string_view path);

struct ExperimentPackage {
  [[nodiscard]] std::uint64_t bytes() const;
  /// Reads the package's sidecars. Throws `damaged` or `newer_format`.
  [[nodiscard]] bool is_anonymized() const;

  std::string key;
  std::vector<PackageEntry> entries;
};

/// Hashes the files of an experiment's folder and lists them. Journals and ledgers cannot be
/// entries, and are skipped, so this is for a folder that holds sealed databases only.
ExperimentPackage package_of(const Path& folder);

/// Copies an entry to its place below `folder`, durably and with its source's privacy. Throws
/// `damaged` unless it matches its hash, and then leaves the bad file for the caller to discard.
void unpack(const PackageEntry& entry, const Path& folder);

}  // namespace waypost::store
