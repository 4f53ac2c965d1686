#include "uploader/mlflow/mlflow_registry.hpp"

#include "store/base/text.hpp"
#include "uploader/net/json_fields.hpp"
#include "uploader/net/url.hpp"

namespace waypost::uploader {
namespace {

using store::ArtifactRecord;

constexpr const char* digest_tag = "waypost.digest";

std::string folder_of_version(const ArtifactRecord& record) {
  return concat("artifacts/", record.name, "/", record.digest.substr(0, 12));
}

/// The run that has a version whole has this tag, with the digest as its value.
std::string holder_tag(const ArtifactRecord& record) {
  return concat("waypost.artifact.", record.name, ".", record.digest.substr(0, 12));
}

Json tag_list(const std::string& key, const std::string& value) {
  return Json::array({{{"key", key}, {"value", value}}});
}

class MlflowRegistry final : public ArtifactRegistry {
 public:
  MlflowRegistry(Client& client, const MlflowServer& server, RunFinder& finder, Artifacts& files)
      : client_(&client), server_(&server), finder_(&finder), files_(&files) {}

  /// A model's id is its version's number, and any other's the address of its folder.
  Task<RemoteVersion> find(ArtifactRecord record) override {
    if (record.type != store::model_artifact_type) {
      const std::vector<Json> runs =
          co_await finder_->runs_tagged(holder_tag(record), record.digest);
      const std::string root =
          runs.empty() ? "" : text_field(field_of(runs.front(), "info"), "artifact_uri");
      co_return RemoteVersion{.id =
                                  root.empty() ? "" : concat(root, "/", folder_of_version(record))};
    }
    const RequestResult result = co_await search_model(record);
    const Json& versions = field_of(result.body, "model_versions");
    co_return RemoteVersion{result,
                            versions.empty() ? "" : text_field(versions.front(), "version")};
  }

  Task<std::optional<VersionListing>> list_files(ArtifactRecord record) override {
    std::string folder;
    if (record.type == store::model_artifact_type) {
      const RequestResult result = co_await search_model(record);
      const Json& versions = field_of(result.body, "model_versions");
      if (!versions.empty()) folder = text_field(versions.front(), "source");
    } else {
      folder = (co_await find(record)).id;
    }
    Artifacts version(*client_, *server_, folder, {});
    const std::optional<Artifacts::Listing> listing = co_await version.list("");
    if (!listing) co_return std::nullopt;
    co_return VersionListing(listing->begin(), listing->end());
  }

  Task<RemoteVersion> open(ArtifactRecord record) override {
    co_return RemoteVersion{
        .id = concat(finder_->info("artifact_uri"), "/", folder_of_version(record))};
  }

  Task<RequestResult> send_file(ArtifactRecord record, std::string /*id*/, OutgoingFile file,
                                const FileObserver& /*observer*/) override {
    const std::string ending = file.uri.empty() ? "" : ".link.txt";
    return files_->put(concat(folder_of_version(record), "/", file.asset.label.name, ending),
                       file.uri, file.content);
  }

  Task<RemoteVersion> close(ArtifactRecord record, std::string id) override {
    if (record.type != store::model_artifact_type) {
      const Json body{{"run_id", run_id()}, {"tags", tag_list(holder_tag(record), record.digest)}};
      const RequestResult result = co_await post("runs/log-batch", body);
      co_return RemoteVersion{result, id};
    }
    const Json model{{"name", record.name}};
    RequestResult result = co_await post("registered-models/create", model);
    if (!result.is_accepted() && text_field(result.body, "error_code") != "RESOURCE_ALREADY_EXISTS")
      co_return RemoteVersion{result};
    const Json version{{"name", record.name},
                       {"run_id", run_id()},
                       {"source", id},
                       {"description", record.metadata.empty() ? "" : store::dump(record.metadata)},
                       {"tags", tag_list(digest_tag, record.digest)}};
    // A repeat would make a second version, so after a lost reply the next upload looks first.
    result = co_await client_->send_at_most_once(
        server_->post("model-versions/create", store::dump(version)));
    client_->throw_if_aborted();
    co_return RemoteVersion{result, text_field(field_of(result.body, "model_version"), "version")};
  }

  Task<RequestResult> link(ArtifactRecord record, std::string id) override {
    const bool is_model = record.type == store::model_artifact_type;
    const bool is_used = record.action == ArtifactRecord::Action::used;
    RequestResult result{.outcome = RequestResult::Outcome::accepted};
    if (is_used || (!is_model && record.action == ArtifactRecord::Action::made)) {
      const std::string uri =
          is_model && !id.empty() ? concat("models:/", record.name, "/", id) : id;
      const Json dataset{{"name", record.name},
                         {"digest", record.digest},
                         {"source_type", "http"},
                         {"source", store::dump({{"url", uri}})}};
      const Json input{{"dataset", dataset},
                       {"tags", tag_list("mlflow.data.context", is_used ? "input" : "output")}};
      const Json body{{"run_id", run_id()}, {"datasets", Json::array({input})}};
      result = co_await post("runs/log-inputs", body);
    }
    if (!is_model) co_return result;
    for (const std::string& alias : record.aliases) {
      const Json body{{"name", record.name}, {"alias", alias}, {"version", id}};
      if (result.is_accepted()) result = co_await post("registered-models/alias", body);
    }
    co_return result;
  }

 private:
  [[nodiscard]] std::string run_id() const { return finder_->info("run_id"); }
  Task<RequestResult> search_model(const ArtifactRecord& record) {
    const std::string filter =
        concat("name = '", record.name, "' AND tags.`", digest_tag, "` = '", record.digest, "'");
    return server_->send(*client_, server_->get("2.0/mlflow/model-versions/search?filter=" +
                                                percent_encode(filter)));
  }
  Task<RequestResult> post(std::string_view call, const Json& body) {
    return server_->send(*client_, server_->post(call, store::dump(body)));
  }

  Client* client_;
  const MlflowServer* server_;
  RunFinder* finder_;
  Artifacts* files_;
};

}  // namespace

std::unique_ptr<ArtifactRegistry> mlflow_registry(Client& client, const MlflowServer& server,
                                                  RunFinder& finder, Artifacts& files) {
  return std::make_unique<MlflowRegistry>(client, server, finder, files);
}

}  // namespace waypost::uploader
