#include "store/read/artifacts.hpp"

#include "store/format/file_names.hpp"

namespace waypost::store {

std::vector<ArtifactRecord> artifact_records(const History& history) {
  std::vector<ArtifactRecord> records;
  for (const HistoryEvent& event : history.events) {
    if (event.kind == EventKind::artifact) records.push_back(ArtifactRecord::decode(event.body()));
  }
  return records;
}

Path artifact_folder(const Path& experiment, const ArtifactRecord& made) {
  return safe_join(experiment / artifacts_folder, made.folder);
}

Path artifact_path(const Path& experiment, const ArtifactRecord& made) {
  if (!made.uri.empty()) return made.uri;
  const Path content = artifact_folder(experiment, made) / artifact_content_folder;
  return made.single_file.empty() ? content : safe_join(content, made.single_file);
}

bool has_artifact(const Path& experiment, const ArtifactRecord& made) {
  return is_present(artifact_folder(experiment, made) / manifest_name);
}

std::vector<ManifestEntry> artifact_entries(const Path& experiment, const ArtifactRecord& made) {
  return read_manifest(artifact_folder(experiment, made), made.manifest_hash);
}

}  // namespace waypost::store
