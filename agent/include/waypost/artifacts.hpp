// Artifacts: named, versioned datasets and models, and the record of which run made or used which.
// `Run::log_artifact` and `Run::use_artifact` take and return these types. docs/how-to/artifacts.md
// has the rules.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <waypost/error.hpp>
#include <waypost/value.hpp>

namespace waypost {

struct ArtifactOptions {
  /// Up to 100 letters, digits, dots, dashes and underscores. The default is the path's own name.
  std::string name{};
  /// What it is. A `model` is registered as one on a server. The default is the type that the name
  /// has had, and else `dataset`.
  std::string type{};
  /// These now mean this version, and so does `latest`.
  std::vector<std::string> aliases{};
  /// A map, as `Value::map` makes one, or null.
  Value metadata{};
  /// Records the path and the hashes of the files, and copies nothing.
  bool is_reference = false;
  /// Names of files or folders, directly inside the path, that are no part of a copy.
  std::vector<std::string> excluded{};
};

/// One version of an artifact.
struct Artifact {
  std::string name;
  std::string type;
  /// A hash of its files' names and contents, which identifies it in every store.
  std::string digest;
  /// Its folder, or its file if a file was logged. Read it there, and never change it.
  std::filesystem::path path;
  std::vector<std::string> aliases;
  Value metadata;
};

/// Returns the version that `NAME`, `NAME:ALIAS` or a digest means, and records no use. The store
/// is found as by `start`. Throws `not_found`, and `damaged` if its files are absent or have
/// changed.
WAYPOST_API Artifact find_artifact(std::string_view reference,
                                   const std::filesystem::path& store = {});

}  // namespace waypost
