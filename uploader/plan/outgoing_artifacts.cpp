#include "uploader/plan/outgoing_artifacts.hpp"

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "uploader/plan/refusals.hpp"

namespace waypost::uploader {

std::string ledger_key_of(const store::ArtifactRecord& record) { return "artifact " + record.id; }

OutgoingArtifacts::OutgoingArtifacts(const store::Experiment& experiment, const LedgerState& ledger,
                                     const DeliveryOptions& options) {
  for (store::ArtifactRecord& record : store::artifact_records(experiment.history())) {
    const std::string key = ledger_key_of(record);
    const bool has_secret = ledger.value(key) == kept_artifact;
    if ((has_secret && !options.sends_secrets) || is_refused("refused " + key, ledger)) {
      kept.push_back(std::move(record));
    } else if (has_secret || !ledger.has(key)) {
      due.push_back(std::move(record));
    }
  }
}

std::vector<OutgoingFile> files_of_version(const store::Experiment& experiment,
                                           const store::ArtifactRecord& made,
                                           const std::string& upload_id,
                                           const DeliveryOptions& options) {
  const auto asset_of = [&](const std::string& name, const std::string& hash) {
    const Json identity{experiment.key(), made.name, made.digest, upload_id, name};
    return Asset{{.name = name,
                  .metadata = {{"waypost", {{"path", name}, {"hash", hash}}}},
                  .id = store::content_hash(store::dump(identity))}};
  };
  if (!made.uri.empty())
    return {{.asset = asset_of(made.name, made.digest), .uri = "file://" + made.uri}};
  const Path content =
      store::artifact_folder(experiment.folder(), made) / store::artifact_content_folder;
  std::vector<OutgoingFile> files;
  for (const auto& [relative, digest] : store::artifact_entries(experiment.folder(), made)) {
    files.push_back({.asset = asset_of(relative, digest.hash),
                     .digest = digest,
                     .content = store::FileExtents(content / relative, digest.bytes),
                     .path = (content / relative).lexically_relative(experiment.folder())});
    if (options.packaged_files == nullptr) continue;
    const auto packaged = options.packaged_files->find(digest.hash);
    if (packaged == options.packaged_files->end()) {
      throw Error(ErrorKind::damaged, concat("these bundles do not hold the artifact ",
                                             made.label(), "; add the one that does"));
    }
    files.back().content = packaged->second;
  }
  return files;
}

}  // namespace waypost::uploader
