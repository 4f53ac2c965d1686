// The artifacts that one experiment has made and used. A version's files lie under their own names
// in a folder of the experiment that made it, so they are copied, bundled and deleted with that.
#pragma once

#include <string>
#include <vector>

#include "store/format/artifact_record.hpp"
#include "store/read/experiment.hpp"

namespace waypost::store {

/// Returns the records in the order of their attempts, and then of their making.
std::vector<ArtifactRecord> artifact_records(const History& history);

/// Returns the folder with the manifest of a version that was made in the experiment at
/// `experiment`.
Path artifact_folder(const Path& experiment, const ArtifactRecord& made);

/// Returns the folder or the file that a program reads, which for a reference is outside the store.
Path artifact_path(const Path& experiment, const ArtifactRecord& made);

/// Whether this copy of the experiment has the version. A bundle may have left it out.
bool has_artifact(const Path& experiment, const ArtifactRecord& made);

/// Returns the version's files. Throws `damaged`.
std::vector<ManifestEntry> artifact_entries(const Path& experiment, const ArtifactRecord& made);

}  // namespace waypost::store
