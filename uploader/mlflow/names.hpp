// The names and paths that things get on MLflow. A name that MLflow takes stays as it is. Any other
// is respelled and gets a hash of the original, so distinct names stay distinct. Servers hold these
// names, so the rules must not change. docs/reference/mlflow.md states them for users, and
// tests/uploader/mlflow_names_test.cpp pins them.
#pragma once

#include <set>
#include <string>

#include "uploader/destination/outgoing_file.hpp"

namespace waypost::uploader {

/// Returns the name of a parameter or a tag. It has no `::`, and leaves room for a suffix.
std::string mlflow_key(const std::string& name);

/// One series as MLflow has it.
struct MlflowMetric {
  explicit MlflowMetric(const store::SeriesKey& series);

  /// Returns the point in MLflow's unit, and with the step that MLflow insists on.
  [[nodiscard]] store::Point convert(store::Point point, const store::Experiment& experiment) const;

  std::string name;
  /// The name has a hash in it.
  bool is_respelled = false;
  bool is_system = false;
  /// How many of the logged units make one of MLflow's.
  double unit = 1;
};

/// Returns the same id for all files of one checkpoint.
std::string checkpoint_id_of(const OutgoingFile& file);

/// Where a file belongs among a run's artifacts.
struct ArtifactPath {
  explicit ArtifactPath(const OutgoingFile& file);

  /// The path, unless another file has it.
  std::string usual;
  /// A path that no other file has. It equals `usual` for files whose names say little, as texts'.
  std::string unique;
  /// For a checkpoint's file: the folder in `usual`, which only one checkpoint may have, and the
  /// folder in `unique`. Both end in a slash.
  std::string checkpoint_folder;
  std::string unique_folder;
  bool is_respelled = false;
  /// For an image with a step: where MLflow's page looks for its preview.
  std::string preview;
};

/// Names that a server keeps as files, so that `a` and `a/b` cannot both be among them.
class PathSet {
 public:
  void add(std::string name) { names_.insert(std::move(name)); }
  void remove_folder(const std::string& folder) {
    std::erase_if(names_, [&](const std::string& name) { return name.starts_with(folder); });
  }
  /// Returns `name` or, if another name is in its way, a form without slashes. The answer stays the
  /// same once it has been added.
  [[nodiscard]] std::string place_for(const std::string& name) const;

 private:
  std::set<std::string> names_;
};

}  // namespace waypost::uploader
