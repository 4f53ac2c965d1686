// An experiment's metadata in MLflow's terms, which are parameters, tags and artifacts. These are
// pure functions, and mlflow_destination.cpp sends what they return. Items keep their logged names,
// so that secrets are masked before names.hpp respells anything.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/destination/metadata_item.hpp"

namespace waypost::uploader {

/// Parameters or tags, by their names on MLflow.
using MlflowValues = std::map<std::string, std::string>;

/// Is `ServerTraits::metadata_items`. A parameter's value is the list of those that the launches
/// gave it, with the current one last, if they differ.
std::vector<MetadataItem> mlflow_metadata_items(const store::Experiment& experiment);

/// Returns a parameter's values as MLflow's client would write them, with the current one last.
std::vector<std::string> parameter_texts(const MetadataItem& parameter);

/// MLflow cannot change a parameter, so later values are called `NAME::2`, `NAME::3` and so on.
/// Returns those that must be added to `held` so that it has all `values`, with the last one last.
MlflowValues parameters_to_add(const std::string& name, const std::vector<std::string>& values,
                               const MlflowValues& held);

/// Returns the tags of an item that is no parameter. An "other" has exactly one.
MlflowValues tags_of(const MetadataItem& item);

struct TextArtifact {
  std::string path;
  std::string text;
};

/// Returns the artifact of an item that is no parameter. Its path is empty if it has none.
TextArtifact artifact_of(const MetadataItem& item);

/// Cuts a value that MLflow would cut silently, and returns the artifact that its end then refers
/// to. For a value that is short enough, the artifact's path is empty.
TextArtifact shorten_value(std::string& value);

}  // namespace waypost::uploader
