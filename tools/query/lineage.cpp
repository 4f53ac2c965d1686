#include "tools/query/lineage.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/metadata.hpp"

namespace waypost::query {
namespace {

using store::ArtifactRecord;

std::vector<std::string> distinct_keys(const std::vector<store::ArtifactUse>& uses) {
  std::vector<std::string> keys;
  for (const store::ArtifactUse& use : uses) {
    if (std::ranges::count(keys, use.key) == 0) keys.push_back(use.key);
  }
  return keys;
}

/// A run that logs the same content again has made it from what it had used the first time.
std::int64_t first_time_of(const std::vector<store::ArtifactUse>& uses, const std::string& key) {
  return std::ranges::find(uses, key, &store::ArtifactUse::key)->record.time_ms;
}

Json describe_run(const Path& folder) {
  const store::Experiment experiment(folder);
  store::Metadata metadata(experiment.history());
  const Json& git = metadata.details["git"];
  const bool has_patch = std::ranges::any_of(store::logged_files(experiment), [](const auto& file) {
    return file.label.type == store::git_patch_type;
  });
  return {{"key", experiment.key()},
          {"name", store::text_or_null(metadata.name)},
          {"state", store::name_of(experiment.state())},
          {"script", metadata.details["script"]},
          {"commit", git.is_object() ? git.value("commit", Json()) : Json()},
          {"has_uncommitted_changes", has_patch}};
}

class LineageWalker {
 public:
  /// `towards` is the action by which a run leads on: what it used, or what it made.
  LineageWalker(const store::ArtifactCatalog& catalog, const store::Store& store,
                ArtifactRecord::Action towards)
      : catalog_(&catalog), store_(&store), towards_(towards) {}

  Json runs_of(const store::ArtifactVersion& version) {
    const bool goes_back = towards_ == ArtifactRecord::Action::used;
    followed_.insert(&version);
    Json runs = Json::array();
    for (const std::string& key : distinct_keys(goes_back ? version.made : version.used)) {
      Json run = describe_run(store_->folder_of(key));
      const auto own_use = std::ranges::find(version.used, key, &store::ArtifactUse::key);
      const std::int64_t first_use = goes_back ? 0 : own_use->record.time_ms;
      Json& next = run[goes_back ? "inputs" : "outputs"] = Json::array();
      for (const ArtifactRecord* record : catalog_->records_of(key, towards_)) {
        Json entry{{"name", record->name}, {"type", record->type}, {"digest", record->digest}};
        const store::ArtifactVersion* const other = catalog_->find(record->name, record->digest);
        const bool is_in_order = goes_back ? record->time_ms <= first_time_of(version.made, key)
                                           : first_use <= first_time_of(other->made, key);
        entry.update({{"is_in_store", other != nullptr}, {"is_used_after_making", !is_in_order}});
        if (other != nullptr && is_in_order && !followed_.contains(other))
          entry[goes_back ? "made_by" : "used_by"] = runs_of(*other);
        next.push_back(std::move(entry));
      }
      runs.push_back(std::move(run));
    }
    return runs;
  }

 private:
  const store::ArtifactCatalog* catalog_;
  const store::Store* store_;
  ArtifactRecord::Action towards_;
  std::set<const store::ArtifactVersion*> followed_;
};

}  // namespace

Json describe_version(const store::ArtifactVersion& version, const store::Store& store) {
  const ArtifactRecord& last = version.last();
  const auto is_here = [&](const store::ArtifactUse& made) {
    return store::has_artifact(store.folder_of(made.key), made.record);
  };
  const bool is_copied =
      std::ranges::any_of(version.made, [](const auto& made) { return made.record.uri.empty(); });
  return {{"name", last.name},
          {"type", last.type},
          {"digest", last.digest},
          {"aliases", version.aliases},
          {"conflicts", version.conflicts},
          {"bytes", last.bytes},
          {"file_count", last.files},
          {"created", version.made.front().record.time_ms},
          {"metadata", version.metadata()},
          {"reference", is_copied ? Json() : Json(last.uri)},
          {"is_here", std::ranges::any_of(version.made, is_here)},
          {"made_by", distinct_keys(version.made)},
          {"used_by", distinct_keys(version.used)}};
}

Json lineage_of(const store::ArtifactVersion& version, const store::ArtifactCatalog& catalog,
                const store::Store& store) {
  const ArtifactRecord& last = version.last();
  return {
      {"name", last.name},
      {"type", last.type},
      {"digest", last.digest},
      {"made_by", LineageWalker(catalog, store, ArtifactRecord::Action::used).runs_of(version)},
      {"used_by", LineageWalker(catalog, store, ArtifactRecord::Action::made).runs_of(version)}};
}

}  // namespace waypost::query
