// Describes the versions of artifacts, and follows them through the runs that made and used them.
// docs/reference/json-output.md lists the fields.
#pragma once

#include "store/index/artifact_catalog.hpp"

namespace waypost::query {

/// Returns what `artifact ls --json` gives for one version. It opens no file.
Json describe_version(const store::ArtifactVersion& version, const store::Store& store);

/// Returns the version with the runs that made it, each with its code and its inputs in turn, and
/// with the runs that used it, each with its outputs in turn. A version is followed only where it
/// first appears.
Json lineage_of(const store::ArtifactVersion& version, const store::ArtifactCatalog& catalog,
                const store::Store& store);

}  // namespace waypost::query
