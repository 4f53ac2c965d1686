#include "uploader/comet/comet_registry.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

using store::ArtifactRecord;

/// The codes for an artifact or a version that there is not, and for a version that is not closed.
constexpr std::array absent_version_codes{624522, 624523, 90402, 90403};

std::string digest_mark(const ArtifactRecord& record) { return "waypost-" + record.digest; }
std::string experiment_model_name(const ArtifactRecord& record) {
  return concat(record.name, "-", record.digest.substr(0, 12));
}
bool is_registry_model(const ArtifactRecord& record) {
  return record.type == store::model_artifact_type;
}

class CometRegistry final : public ArtifactRegistry {
 public:
  CometRegistry(Client& client, const CometRequests& requests, Destination& destination)
      : client_(&client), requests_(&requests), destination_(&destination) {}

  Task<RemoteVersion> find(ArtifactRecord record) override {
    if (workspace_.empty()) {
      const RequestResult about = co_await send(requests_->read("metadata"));
      if (!about.is_accepted()) co_return RemoteVersion{about};
      workspace_ = text_field(about.body, "workspaceName");
    }
    if (is_registry_model(record)) co_return co_await find_model(record);
    const RequestResult result = co_await send(version_request(record));
    if (result.is_accepted())
      co_return RemoteVersion{result, text_field(result.body, "artifactVersionId")};
    const bool is_absent = result.status == 404 ||
                           std::ranges::count(absent_version_codes, error_code_in(result.body)) > 0;
    co_return is_absent ? RemoteVersion() : RemoteVersion{result};
  }

  Task<std::optional<VersionListing>> list_files(ArtifactRecord record) override {
    Json files;
    if (is_registry_model(record)) {
      const RemoteVersion model = co_await find_model(record);
      if (model.id.empty()) co_return std::nullopt;
      const Json parameters{
          {"workspaceName", workspace_}, {"modelName", record.name}, {"version", model.id}};
      const RequestResult result =
          co_await send(requests_->query("registry-model/item/download-instructions", parameters));
      for (const Json& version : field_of(result.body, "versions"))
        files = field_of(version, "assets");
    } else {
      const RequestResult about = co_await send(version_request(record));
      if (!about.is_accepted()) co_return std::nullopt;
      const Json parameters{{"workspace", workspace_},
                            {"artifactName", record.name},
                            {"version", text_field(about.body, "artifactVersion")}};
      const RequestResult result =
          co_await send(requests_->query("artifacts/version/files", parameters));
      files = field_of(result.body, "files");
    }
    if (!files.is_array()) co_return std::nullopt;
    VersionListing listing;
    for (const Json& file : files)
      listing[text_field(file, "fileName")] = integer_field(file, "fileSize");
    co_return listing;
  }

  Task<RemoteVersion> open(ArtifactRecord record) override {
    if (is_registry_model(record)) co_return RemoteVersion{.id = store::random_hex(8)};
    const Json body{
        {"artifactName", record.name},
        {"artifactType", record.type},
        {"versionMetadata", record.metadata.empty() ? Json() : Json(store::dump(record.metadata))},
        {"version", nullptr},
        {"alias", Json::array({digest_mark(record)})},
        {"versionTags", Json::array()}};
    // A repeat after a lost reply leaves a version that is never closed, and has no files.
    const RequestResult result =
        co_await send(requests_->write("api/rest/v2/write/artifacts/upsert", body));
    co_return RemoteVersion{result, text_field(result.body, "artifactVersionId")};
  }

  Task<RequestResult> send_file(ArtifactRecord record, std::string id, OutgoingFile file,
                                const FileObserver& observer) override {
    if (is_registry_model(record)) {
      file.asset.label.model = experiment_model_name(record);
      // Every try has the same id, so that no file joins the model a second time.
      file.asset.label.id = store::content_hash(
          concat(requests_->key(), digest_mark(record), record.name, file.asset.label.name));
    } else {
      file.asset.artifact_version = id;
    }
    RequestResult result = co_await destination_->send_file(file, observer);
    if (!result.already_exists) co_return result;
    const std::optional<RemoteFiles> listed = co_await destination_->read_files();
    if (listed && is_listed_whole(*listed, file))
      result = {.outcome = RequestResult::Outcome::accepted};
    co_return result;
  }

  Task<RemoteVersion> close(ArtifactRecord record, std::string id) override {
    if (!is_registry_model(record)) {
      const Json body{{"artifactVersionId", id}, {"state", "CLOSED"}};
      const RequestResult result =
          co_await send(requests_->write("api/rest/v2/write/artifacts/state", body));
      co_return RemoteVersion{result, id};
    }
    const Json body{{"experimentModelName", experiment_model_name(record)},
                    {"registryModelName", record.name},
                    {"registryModelDescription", nullptr},
                    {"version", nullptr},
                    {"versionComment", digest_mark(record)},
                    {"tags", record.aliases},
                    {"status", nullptr},
                    {"publicModel", false}};
    // What a repeat does is not known, so after a lost reply the next upload looks first.
    const RequestResult result = co_await client_->send_at_most_once(
        requests_->write("api/rest/v2/write/registry-model/item/create", body));
    client_->throw_if_aborted();
    co_return RemoteVersion{result, id};
  }

  Task<RequestResult> link(ArtifactRecord record, std::string id) override {
    if (record.action == ArtifactRecord::Action::used) {
      // Comet links a run only to an artifact that it has, and to no model. This value always
      // shows.
      const MetadataItem used{.name = concat("waypost_input ", record.label()),
                              .value = record.digest};
      RequestResult result = co_await destination_->send_metadata(std::span(&used, 1));
      if (result.is_accepted() && !id.empty() && !is_registry_model(record))
        result = co_await send(version_request(record, requests_->key()));
      co_return result;
    }
    RequestResult result{.outcome = RequestResult::Outcome::accepted};
    if (is_registry_model(record) || record.aliases.empty()) co_return result;
    result = co_await send(version_request(record));
    if (!result.is_accepted()) co_return result;
    // The request replaces all of the version's aliases, and Comet keeps `latest` itself.
    for (const Json& alias : field_of(result.body, "alias")) {
      if (alias.is_string() && store::lower_case(alias.get<std::string>()) != store::latest_alias)
        record.aliases.insert(alias.get<std::string>());
    }
    const Json body{{"artifactVersionId", id}, {"alias", record.aliases}};
    co_return co_await send(requests_->write("api/rest/v2/write/artifacts/version/labels", body));
  }

 private:
  Task<RequestResult> send(HttpRequest request) {
    return requests_->send_write(*client_, std::move(request));
  }

  [[nodiscard]] HttpRequest version_request(const ArtifactRecord& record,
                                            const std::string& consumer = "") const {
    return requests_->query("artifacts/version",
                            {{"workspace", store::text_or_null(workspace_)},
                             {"experimentKey", requests_->key()},
                             {"artifactName", record.name},
                             {"versionOrAlias", digest_mark(record)},
                             {"consumerExperimentKey", store::text_or_null(consumer)}});
  }

  Task<RemoteVersion> find_model(const ArtifactRecord& record) {
    const Json parameters{{"workspaceName", workspace_}, {"modelName", record.name}};
    const RequestResult result =
        co_await send(requests_->query("registry-model/details", parameters));
    if (!result.is_accepted())
      co_return result.says_absent() ? RemoteVersion() : RemoteVersion{result};
    for (const Json& version : field_of(result.body, "versions")) {
      if (text_field(version, "comment") == digest_mark(record))
        co_return RemoteVersion{.id = text_field(version, "version")};
    }
    co_return RemoteVersion();
  }

  Client* client_;
  const CometRequests* requests_;
  Destination* destination_;
  std::string workspace_;
};

}  // namespace

std::unique_ptr<ArtifactRegistry> comet_registry(Client& client, const CometRequests& requests,
                                                 Destination& destination) {
  return std::make_unique<CometRegistry>(client, requests, destination);
}

}  // namespace waypost::uploader
