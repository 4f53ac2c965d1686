// Lets a recipe take its model and its data as artifacts, and records what it has used and made.
#pragma once

#include <waypost/trainer.hpp>

#include "trainer/program/config.hpp"

namespace waypost::trainer {

/// Replaces each of `model.path`, `data.path` and `data.eval_path` that names an artifact, and is
/// no file, by the path of that artifact. A training that resumes keeps the versions that it had,
/// wherever their aliases have moved. Throws as `find_artifact` does, and `invalid` if
/// `tracking.artifact` cannot name a model.
void resolve_artifacts(Config& config);

/// Records that the run uses those artifacts.
void record_inputs(const Config& config, Run& run);

/// Registers the best checkpoint, or else the last, if `tracking.artifact` names a model or the
/// recipe took an artifact. Returns false if that failed, which has been reported.
bool record_model(const Config& config, Run& run, const TrainingResult& result);

}  // namespace waypost::trainer
