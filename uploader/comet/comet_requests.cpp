#include "uploader/comet/comet_requests.hpp"

#include <algorithm>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/metadata_encoding.hpp"
#include "uploader/net/gzip.hpp"
#include "uploader/net/url.hpp"

namespace waypost::uploader {
namespace {

/// Comet refuses a client whose version it finds too old, so this is the SDK's that we follow.
constexpr std::string_view protocol_version = "3.59.1";

/// Leaves out null values, and spells booleans as Python does.
std::string query_of(const Json& parameters) {
  std::string query;
  for (const auto& [name, value] : parameters.items()) {
    if (value.is_null()) continue;
    std::string text = value.is_string() ? value.get<std::string>() : store::dump(value);
    if (value.is_boolean()) text = value.get<bool>() ? "True" : "False";
    query += concat(query.empty() ? "?" : "&", name, "=", percent_encode(text));
  }
  return query;
}

std::string_view upload_route_of(const Asset& asset) {
  if (asset.label.type == store::git_patch_type) return "git-patch/upload";
  return asset.label.type == image_type ? "visualizations/upload" : "asset/upload";
}

std::uint64_t limit_in(const Json& reply, const char* name, std::int64_t fallback_mebibytes) {
  const std::int64_t given = integer_field(reply, name).value_or(0);
  const std::int64_t mebibytes =
      given > 0 ? std::min<std::int64_t>(given, 1L << 40U) : fallback_mebibytes;
  return static_cast<std::uint64_t>(mebibytes) * store::mebibyte;
}

std::optional<std::size_t> length_in(const Json& reply, const char* name) {
  const std::int64_t given = integer_field(reply, name).value_or(0);
  return given > 0 ? std::optional(static_cast<std::size_t>(given)) : std::nullopt;
}

}  // namespace

Json asset_parameters(const Asset& asset) {
  const store::FileAttributes& label = asset.label;
  if (label.type == store::git_patch_type) return Json::object();
  Json parameters{{"context", store::text_or_null(label.context)},
                  {"step", label.step ? Json(*label.step) : Json()},
                  {"overwrite", label.overwrites}};
  if (label.epoch) parameters["epoch"] = *label.epoch;
  const std::string extension = Path(label.name).extension();
  if (extension.size() > 1 && label.type != image_type)
    parameters["extension"] = extension.substr(1);
  if (!label.extension.empty()) parameters["extension"] = label.extension;
  if (label.type == image_type) {
    parameters.update(
        {{"imageId", label.id}, {"figName", label.name}, {"figCounter", asset.figure}});
    return parameters;
  }
  parameters.update({{"assetId", label.id}, {"fileName", label.name}});
  if (!asset.artifact_version.empty()) parameters["artifactVersionId"] = asset.artifact_version;
  if (!label.model.empty())
    parameters.update({{"type", "model-element"}, {"groupingName", label.model}});
  if (!label.type.empty()) parameters["type"] = label.type;
  return parameters;
}

CometRequests::CometRequests(const CometServer& server, std::string key)
    : server_(&server), key_(std::move(key)) {}

HttpRequest CometRequests::get(std::string url) const {
  HttpRequest request{.url = std::move(url), .headers = server_->headers};
  if (!key_.empty()) request.headers.push_back("X-COMET-DEBUG-EXPERIMENT-KEY: " + key_);
  return request;
}

HttpRequest CometRequests::post(std::string url, std::string body) const {
  HttpRequest request = get(std::move(url));
  request.method = HttpRequest::Method::post;
  request.headers.emplace_back("Content-Type: application/json;charset=utf-8");
  request.body = std::move(body);
  return request;
}

HttpRequest CometRequests::post_signed(std::string_view route, Json body) const {
  body["apiKey"] = server_->api_key;
  return post(concat(server_->client_url, route), store::dump(body));
}

HttpRequest CometRequests::post_compressed(std::string url, std::string body) const {
  if (!server_->compresses) return post(std::move(url), std::move(body));
  HttpRequest request = post(std::move(url), gzipped(body));
  request.headers.emplace_back("Content-Encoding: gzip");
  return request;
}

HttpRequest CometRequests::write(std::string_view route, Json body) const {
  body["experimentKey"] = key_;
  return post(concat(server_->root_url, "/", route), store::dump(body));
}

HttpRequest CometRequests::add_run(const Placement& placement, bool offline) const {
  return post_signed("logger/add/run", {{"experimentKey", key_},
                                        {"projectName", store::text_or_null(placement.project)},
                                        {"teamName", store::text_or_null(placement.workspace)},
                                        {"offline", offline},
                                        {"getOrCreateEnabled", false},
                                        {"libVersion", protocol_version},
                                        {"local_timestamp", store::now_ms()}});
}

HttpRequest CometRequests::get_run() const {
  return post_signed("logger/get/run", {{"previousExperiment", key_},
                                        {"libVersion", protocol_version},
                                        {"local_timestamp", store::now_ms()}});
}

bool CometRequests::accept_registration(const Json& reply) {
  if (!reply.is_object() || !reply.contains("runId")) return false;
  run_id_ = reply.at("runId");
  project_id_ = field_of(reply, "project_id");
  const std::string prefix = text_field(reply, "focusUrl");
  allows_multipart_ = field_of(reply, "s3DirectAccessEnabled") == true;
  info_ = {.web_address = prefix.empty() ? "" : server_->sanitize(prefix + key_),
           .image_bytes_max = limit_in(reply, "upload_file_size_limit_in_mb", 200),
           .file_bytes_max = limit_in(reply, "asset_upload_file_size_limit_in_mb", 102'400),
           .last_output_offset = time_field(reply, "lastOffset", 0),
           .video_bytes_max = limit_in(reply, "uploadVideoMaxSizeMB", 200),
           .image_name_max = length_in(reply, "imageNameMaxLength"),
           .file_name_max = length_in(reply, "assetNameMaxLength"),
           .heartbeat_interval = info_.heartbeat_interval,
           .notice = server_->sanitize(text_field(reply, "msg"))};
  return true;
}

void CometRequests::accept_status(const Json& reply) {
  const Duration asked(integer_field(reply, "is_alive_beat_duration_millis").value_or(0));
  if (asked <= Duration(0)) return;
  info_.heartbeat_interval =
      std::clamp<Duration>(asked, std::chrono::milliseconds(500), std::chrono::minutes(10));
}

HttpRequest CometRequests::mark_not_throttled() const {
  return post(
      concat(server_->root_url, "/api/rest/v2/write/experiment/", key_, "/mark-not-throttled"),
      "{}");
}

HttpRequest CometRequests::status(bool is_alive, bool offline) const {
  return post_signed("status-report/update", {{"runId", run_id_},
                                              {"experimentKey", key_},
                                              {"projectId", project_id_},
                                              {"is_alive", is_alive},
                                              {"offline", offline},
                                              {"local_timestamp", store::now_ms()}});
}

HttpRequest CometRequests::recorded_times(const RunEnd& end) const {
  return post_signed("status-report/offline-metadata",
                     {{"runId", run_id_},
                      {"experimentKey", key_},
                      {"startTimestamp", store::value_or_null(end.start_ms)},
                      {"endTimestamp", end.end_ms}});
}

HttpRequest CometRequests::crash(const std::string& error, bool has_crashed) const {
  return write("api/rest/v2/write/experiment/update-status",
               {{"isAlive", false},
                {"error", store::text_or_null(comet_text(error))},
                {"hasCrashed", has_crashed}});
}

HttpRequest CometRequests::metrics(std::string_view values) const {
  return post_compressed(server_->client_url + "batch/logger/experiment/metric",
                         concat(R"({"experimentKey":")", key_, R"(","values":[)", values, "]}"));
}

HttpRequest CometRequests::output(const std::vector<OutputLine>& lines,
                                  const std::string& context) const {
  Json entries = Json::array();
  for (const OutputLine& line : lines) {
    entries.push_back({{"output", line.text},
                       {"stderr", line.is_stderr},
                       {"localTimestamp", line.time_ms},
                       {"offset", line.offset}});
  }
  return post_compressed(server_->root_url + "/clientlib/rest/v2/write/experiment/output",
                         store::dump({{"experimentKey", key_},
                                      {"runContext", store::text_or_null(context)},
                                      {"outputLines", std::move(entries)}}));
}

HttpRequest CometRequests::metadata(std::span<const MetadataItem> items) const {
  const MetadataItem& first = items.front();
  switch (first.kind) {
    case MetadataItem::Kind::other:
      return write("api/rest/v2/write/experiment/log-other",
                   {{"key", comet_name(first.name)}, {"value", comet_value(first.value, false)}});
    case MetadataItem::Kind::tags:
      return post_signed("tags/add-tags-to-experiment",
                         {{"experimentKey", key_}, {"addedTags", first.value}});
    case MetadataItem::Kind::html:
      // The whole page is sent each time, since appending is not safe to repeat.
      return write("api/rest/v2/write/experiment/html",
                   {{"html", first.value}, {"override", true}, {"timestamp", first.time_ms}});
    case MetadataItem::Kind::topic: {
      const DetailWrite topic = detail_write(first.name, first.value, first.time_ms);
      HttpRequest request = write(topic.route, topic.body);
      if (topic.is_put) request.method = HttpRequest::Method::put;
      return request;
    }
    case MetadataItem::Kind::parameter:
      break;
  }
  Json entries = Json::array();
  for (const MetadataItem& parameter : items) entries.push_back(parameter_entry(parameter));
  return post_compressed(server_->client_url + "batch/logger/experiment/parameter",
                         store::dump({{"experimentKey", key_}, {"values", entries}}));
}

Json CometRequests::upload_parameters(const Asset& asset) const {
  Json parameters = asset_parameters(asset);
  parameters.update({{"experimentId", key_}, {"projectId", project_id_}, {"runId", run_id_}});
  return parameters;
}

HttpRequest CometRequests::file(const Asset& asset) const {
  HttpRequest request =
      get(concat(server_->client_url, upload_route_of(asset), query_of(upload_parameters(asset))));
  request.method = HttpRequest::Method::post;
  request.form_field = "file";
  request.is_file = true;
  if (!asset.label.metadata.empty()) request.metadata = store::dump(asset.label.metadata);
  return request;
}

HttpRequest CometRequests::link(const Asset& asset, const std::string& uri) const {
  const store::FileAttributes& label = asset.label;
  if (!label.model.empty()) {
    const Json entity{{"assetId", label.id}, {"remoteUrl", uri}, {"fileName", label.name}};
    return write("clientlib/asset/log-remote-model", {{"apiKey", server_->api_key},
                                                      {"modelName", label.model},
                                                      {"remoteEntities", Json::array({entity})}});
  }
  Json parameters = upload_parameters(asset);
  parameters.erase("extension");
  parameters["isRemote"] = true;
  HttpRequest request = file(asset);
  request.url = concat(server_->client_url, "asset/upload", query_of(parameters));
  request.form_field = "link";
  request.body = uri;
  return request;
}

bool CometRequests::takes_in_parts(const OutgoingFile& file) const {
  const std::string& type = file.asset.label.type;
  return allows_multipart_ && file.content && file.digest.bytes >= server_->multipart_bytes &&
         (type.empty() || type == image_type);
}

HttpRequest CometRequests::start_parts(const OutgoingFile& file, std::size_t count) const {
  // The addresses last the SDK's three hours, or as long as a slow line needs, up to S3's week.
  constexpr std::uint64_t slow_bytes_a_second = 100'000;
  const std::uint64_t seconds = server_->multipart_seconds.value_or(
      std::clamp<std::uint64_t>(file.digest.bytes / slow_bytes_a_second, 10'800, 604'800));
  const Asset& asset = file.asset;
  Json body = upload_parameters(asset);
  body["metadata"] =
      asset.label.metadata.empty() ? Json() : Json(store::dump(asset.label.metadata));
  body["startUploadParams"] = {
      {"cloudType", "AWS"}, {"preSignUrlTimeoutSec", seconds}, {"numOfFileParts", count}};
  HttpRequest request = post_signed(concat(upload_route_of(asset), "-start"), std::move(body));
  request.timeout = server_->completion_timeout;
  return request;
}

HttpRequest CometRequests::finish_parts(const OutgoingFile& file, const Json& request_id,
                                        const std::vector<std::string>& etags) const {
  Json parts = Json::array();
  for (const std::string& etag : etags)
    parts.push_back({{"ETag", etag}, {"PartNumber", parts.size() + 1}});
  HttpRequest request =
      post_signed(concat(upload_route_of(file.asset), "-complete"),
                  {{"requestId", request_id},
                   {"succeed", !etags.empty()},
                   {"fileSize", etags.empty() ? Json(-1) : Json(file.digest.bytes)},
                   {"uploadedFileParts", std::move(parts)}});
  if (!etags.empty()) request.timeout = server_->completion_timeout;
  return request;
}

HttpRequest CometRequests::read(std::string_view what) const {
  return get(concat(server_->root_url, "/api/rest/v2/experiment/", what, "?experimentKey=", key_));
}

HttpRequest CometRequests::query(std::string_view route, const Json& parameters) const {
  return get(concat(server_->root_url, "/api/rest/v2/", route, query_of(parameters)));
}

HttpRequest CometRequests::read_metric(std::string_view name) const {
  HttpRequest request = read("metrics/get-metric");
  request.url += "&metricName=" + percent_encode(name);
  return request;
}

HttpRequest CometRequests::read_all_metrics() const {
  HttpRequest request = read("metrics/get-all");
  request.timeout = server_->list_timeout / 10;
  return request;
}

HttpRequest CometRequests::read_assets() const {
  HttpRequest request = read("asset/list");
  request.url += "&type=all";
  // A run may have 100,000 images, and an entry has about 1 kB besides its metadata.
  request.timeout = server_->list_timeout;
  request.reply_bytes_max = 1024 * store::mebibyte;
  return request;
}

HttpRequest CometRequests::read_asset(std::string_view id) const {
  HttpRequest request = read("asset/get-asset");
  request.url += concat("&assetId=", percent_encode(id));
  return request;
}

HttpRequest CometRequests::read_workspaces() const {
  return get(server_->root_url + "/api/rest/v2/workspaces");
}

}  // namespace waypost::uploader
