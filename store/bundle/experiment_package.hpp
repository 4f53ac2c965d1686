#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/file_extents.hpp"

// An experiment on its way into a store, from a bundle, an archive or Comet. It is not trusted.
namespace waypost::store {

struct PackageEntry {
  enum class Kind : std::uint8_t {
    /// A logged file, or a checkpoint's.
    bulk,
    manifest,
    origin,
    note,
    database,
    receipt,
  };

  /// Inside the experiment's folder.
  std::string path;
  FileDigest digest;
  FileExtents content;
};

/// Empty for a path that an experiment's folder has no use for, or that would lead out of it.
std::optional<PackageEntry::Kind> kind_of_entry(std::string_view path);

struct ExperimentPackage {
  [[nodiscard]] std::uint64_t bytes() const;
  [[nodiscard]] bool is_anonymized() const;

  std::string key;
  std::vector<PackageEntry> members;
};

/// Those files of an experiment's folder that can be members. Journals cannot.
ExperimentPackage package_of(const Path& folder);

/// Copies a member to its place below `folder`. Throws `damaged` unless it matches its hash.
void unpack(const PackageEntry& member, const Path& folder);

}  // namespace waypost::store
