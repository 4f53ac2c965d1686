// The artifacts of one MLflow run, which go through the tracking server. They hold the run's files
// and its console output, since MLflow has no other place for that.
//
// An artifact has only a path, and a second upload to a path replaces the first. So each file is
// followed by a small record in `waypost/files/`, whose name says which file has which path. That
// keeps one file from replacing another, and lets a listing tell which files the server has. The
// record's content is what MLflow has no field for, such as the file's step and metadata.
#pragma once

#include <map>

#include "uploader/mlflow/mlflow_server.hpp"
#include "uploader/mlflow/names.hpp"

namespace waypost::uploader {

/// The methods keep the contracts of their namesakes in `Destination`. If the server does not serve
/// the run's artifacts, every write is refused.
class Artifacts {
 public:
  /// `uri` is the run's `artifact_uri`. What is renamed is told to `note`.
  Artifacts(Client& client, const MlflowServer& server, const std::string& uri,
            std::function<void(std::string)> note);

  /// Writes one of Waypost's own artifacts, which has no record.
  Task<RequestResult> put(std::string path, std::string bytes,
                          std::optional<store::FileExtents> content = {});
  Task<RequestResult> send_file(const OutgoingFile& file);
  Task<RequestResult> send_output(const std::vector<OutputLine>& lines);

  /// Sizes by path.
  using Listing = std::map<std::string, std::int64_t>;
  /// Lists all files below `folder`, which is empty or ends in a slash.
  Task<std::optional<Listing>> list(std::string folder);
  Task<std::optional<RemoteFiles>> read_files();
  Task<std::optional<std::string>> read_output();
  /// Call this when somebody else may have added files.
  void expect_changes() { knows_files_ = false; }

 private:
  /// The file that has a path.
  struct Owner {
    std::string id;
    /// A hash of what a file must have in common with this one in order to overwrite it, or to
    /// share its checkpoint's folder.
    std::string name_hash;
    /// Sorts as the files were logged, and compares no two hosts' clocks. Of a path's owners, the
    /// last has its bytes.
    std::string order;
  };

  [[nodiscard]] HttpRequest request_for(const std::string& path, HttpRequest::Method method) const;
  [[nodiscard]] RequestResult refusal() const;
  /// Returns null if no file has the path. A path that ends in a slash stands for all below it.
  [[nodiscard]] const Owner* last_owner_of(const std::string& path) const;
  /// Whether the file's checkpoint is to replace the one that has the folder of its step.
  [[nodiscard]] bool replaces_checkpoint(const ArtifactPath& wanted, const OutgoingFile& file,
                                         const Owner& own) const;
  /// Deletes the folder of the file's step. Unless the first request does that, the file's
  /// checkpoint gets a folder of its own.
  Task<> clear_folder(const ArtifactPath& wanted, const Owner& own);
  [[nodiscard]] bool may_take(const std::string& path, const ArtifactPath& wanted,
                              const OutgoingFile& file, const Owner& own) const;
  /// Chooses the file's path, and keeps other files from it.
  std::string claim_path(const ArtifactPath& wanted, const OutgoingFile& file, const Owner& own);

  Client* client_;
  const MlflowServer* server_;
  std::function<void(std::string)> note_;
  /// The run's folder on the server, with a slash at its end. Empty if the server has none.
  std::string root_;
  /// By path.
  std::multimap<std::string, Owner> owners_;
  PathSet paths_;
  bool knows_files_ = false;
  /// Other files wait while a checkpoint's folder is being deleted.
  bool is_clearing_ = false;
  /// The part of the output that may be extended, and its acknowledged text.
  std::string output_path_;
  std::string output_text_;
};

}  // namespace waypost::uploader
