// Artifacts on MLflow. The files go into the artifacts of the run that made them. A model then
// becomes a version in the model registry, and anything else a dataset among the run's inputs. A
// tag with the digest shows which run or model version has them whole.
#pragma once

#include <memory>

#include "uploader/mlflow/artifacts.hpp"
#include "uploader/mlflow/run_finder.hpp"

namespace waypost::uploader {

/// All arguments must outlive the result.
std::unique_ptr<ArtifactRegistry> mlflow_registry(Client& client, const MlflowServer& server,
                                                  RunFinder& finder, Artifacts& files);

}  // namespace waypost::uploader
