// What a run records when it makes or uses an artifact. store/artifacts/ deals with the files.
#pragma once

#include <waypost/artifacts.hpp>

#include "agent/run/active_run.hpp"

namespace waypost::agent {

/// The version is durable on return. Throws `invalid` and `io`, and then records nothing.
Artifact log_artifact(ActiveRun& run, const Path& source, const ArtifactOptions& options);

/// Throws as `find_artifact` does.
Artifact use_artifact(ActiveRun& run, std::string_view reference);

}  // namespace waypost::agent
