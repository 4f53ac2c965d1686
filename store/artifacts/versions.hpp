// Puts a version of an artifact into an experiment's folder, and finds an intact copy of one.
//
// A version appears whole or not at all: its files are durable before its manifest, and that before
// its record. `gc` removes a folder that has no record once its writer is gone. A file that the
// store has already becomes a hard link, so each experiment has all that it made and the bytes
// exist once. The files are read-only, since a write to one would damage all that share it.
#pragma once

#include <string>
#include <vector>

#include "store/artifacts/file_tree.hpp"
#include "store/index/artifact_catalog.hpp"

namespace waypost::store {

struct NewVersion {
  /// It lacks the name, the type, the aliases, the metadata, and what the catalog prepares.
  ArtifactRecord record;
  /// The files that hold a secret, by their paths in the experiment's folder.
  std::vector<std::string> secret_files;
};

/// Where a version goes, and what it is checked against.
struct VersionPlace {
  Path experiment;
  std::string attempt;
  std::string name;
  const ArtifactCatalog* catalog = nullptr;
  const Redactor* redactor = nullptr;
};

/// Copies the files, and returns the record for the caller to append. Throws `io`, and `invalid` if
/// a file holds an API key or changes meanwhile, and then leaves nothing.
NewVersion store_version(const FileTree& tree, const VersionPlace& place);

/// Does the same for a reference, of which it stores only the manifest.
NewVersion store_reference(const FileTree& tree, const VersionPlace& place);

/// A file counts as changed if it has another size, or was written to after its manifest.
enum class Reading : std::uint8_t { changed_files, every_file };

/// Throws `damaged` unless the folder of a version that is no reference has just its files.
void verify_copy(const Path& experiment, const ArtifactRecord& made, Reading reading);

/// Says how the files of a reference differ from those that were recorded, or returns an empty
/// string. It reads them only if their attributes have changed.
std::string changes_of_reference(const Path& experiment, const ArtifactRecord& made);

/// Returns a making of the version whose files are here and unchanged, and a copy rather than a
/// reference. It reads only changed files. Throws `damaged`, with what is wrong with each.
const ArtifactUse& intact_copy_of(const ArtifactVersion& version, const Store& store);

}  // namespace waypost::store
