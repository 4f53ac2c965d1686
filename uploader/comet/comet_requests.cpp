#include "uploader/comet/comet_requests.hpp"

#include <algorithm>

#include <curl/curl.h>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/net/gzip.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

/// Comet refuses a client whose version it finds too old, so this is the SDK's that we follow.
constexpr std::string_view protocol_version = "3.59.1";

std::string url_encoded(std::string_view text) {
  if (text.empty()) return {};
  const char* const start = text.data();
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, start, static_cast<int>(text.size())), curl_free);
  return encoded.get();
}

/// Null is left out, and truth is spelt as in Python.
std::string query_of(const Json& parameters) {
  std::string query;
  for (const auto& [name, value] : parameters.items()) {
    if (value.is_null()) continue;
    std::string text = value.is_string() ? value.get<std::string>() : store::dump(value);
    if (value.is_boolean()) text = value.get<bool>() ? "True" : "False";
    query += concat(query.empty() ? "?" : "&", name, "=", url_encoded(text));
  }
  return query;
}

std::string_view upload_route_of(const Asset& asset) {
  if (asset.label.type == git_patch_type) return "git-patch/upload";
  return asset.label.type == image_type ? "visualizations/upload" : "asset/upload";
}

std::uint64_t limit_in(const Json& reply, const char* name, std::int64_t fallback_mebibytes) {
  const std::int64_t given = integer_field(reply, name).value_or(0);
  const std::int64_t mebibytes =
      given > 0 ? std::min<std::int64_t>(given, 1L << 40U) : fallback_mebibytes;
  return static_cast<std::uint64_t>(mebibytes) * store::mebibyte;
}

}  // namespace

Json asset_parameters(const Asset& asset) {
  const store::FileAttributes& label = asset.label;
  if (label.type == git_patch_type) return Json::object();
  Json parameters{{"context", store::text_or_null(label.context)},
                  {"step", label.step ? Json(*label.step) : Json()},
                  {"overwrite", label.overwrites}};
  if (label.epoch) parameters["epoch"] = *label.epoch;
  const std::string ending = store::Path(label.name).extension();
  if (ending.size() > 1 && label.type != image_type) parameters["extension"] = ending.substr(1);
  if (!label.extension.empty()) parameters["extension"] = label.extension;
  if (label.type == image_type) {
    parameters.update(
        {{"imageId", label.id}, {"figName", label.name}, {"figCounter", asset.figure}});
    return parameters;
  }
  parameters.update({{"assetId", label.id}, {"fileName", label.name}});
  if (!label.model.empty())
    parameters.update({{"type", "model-element"}, {"groupingName", label.model}});
  if (!label.type.empty()) parameters["type"] = label.type;
  return parameters;
}

CometRequests::CometRequests(const CometServer& destination, std::string key)
    : destination_(&destination), key_(std::move(key)) {}

HttpRequest CometRequests::get(std::string url) const {
  HttpRequest request{.url = std::move(url), .headers = destination_->headers};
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
  body["apiKey"] = destination_->api_key;
  return post(concat(destination_->client_url, route), store::dump(body));
}

HttpRequest CometRequests::post_compressed(std::string url, std::string body) const {
  if (!destination_->compresses) return post(std::move(url), std::move(body));
  HttpRequest request = post(std::move(url), gzipped(body));
  request.headers.emplace_back("Content-Encoding: gzip");
  return request;
}

HttpRequest CometRequests::write(std::string_view route, Json body) const {
  body["experimentKey"] = key_;
  return post(concat(destination_->root_url, "/", route), store::dump(body));
}

HttpRequest CometRequests::add_run(const std::string& project, const std::string& workspace,
                                   bool offline) const {
  return post_signed("logger/add/run", {{"experimentKey", key_},
                                        {"projectName", store::text_or_null(project)},
                                        {"teamName", store::text_or_null(workspace)},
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

bool CometRequests::accept_handshake(const Json& reply) {
  if (!reply.is_object() || !reply.contains("runId")) return false;
  run_id_ = reply.at("runId");
  project_id_ = field_of(reply, "project_id");
  const std::string prefix = text_field(reply, "focusUrl");
  terms_ = {.web_address = prefix.empty() ? "" : destination_->sanitize(prefix + key_),
            .allows_multipart = field_of(reply, "s3DirectAccessEnabled") == true,
            .image_bytes_max = limit_in(reply, "upload_file_size_limit_in_mb", 200),
            .asset_bytes_max = limit_in(reply, "asset_upload_file_size_limit_in_mb", 102'400),
            .last_output_offset = time_field(reply, "lastOffset", 0)};
  return true;
}

HttpRequest CometRequests::status(bool is_alive, bool offline) const {
  return post_signed("status-report/update", {{"runId", run_id_},
                                              {"experimentKey", key_},
                                              {"projectId", project_id_},
                                              {"is_alive", is_alive},
                                              {"offline", offline},
                                              {"local_timestamp", store::now_ms()}});
}

HttpRequest CometRequests::recorded_times(std::optional<std::int64_t> start_ms,
                                          std::int64_t end_ms) const {
  return post_signed("status-report/offline-metadata",
                     {{"runId", run_id_},
                      {"experimentKey", key_},
                      {"startTimestamp", start_ms ? Json(*start_ms) : Json()},
                      {"endTimestamp", end_ms}});
}

HttpRequest CometRequests::crash(const std::string& error, bool has_crashed) const {
  return write("api/rest/v2/write/experiment/update-status",
               {{"isAlive", false},
                {"error", store::text_or_null(wire_text(error))},
                {"hasCrashed", has_crashed}});
}

HttpRequest CometRequests::metrics(std::string_view values) const {
  return post_compressed(destination_->client_url + "batch/logger/experiment/metric",
                         concat(R"({"experimentKey":")", key_, R"(","values":[)", values, "]}"));
}

HttpRequest CometRequests::parameters(const Json& entries) const {
  return post_compressed(destination_->client_url + "batch/logger/experiment/parameter",
                         store::dump({{"experimentKey", key_}, {"values", entries}}));
}

HttpRequest CometRequests::output(const Json& lines, const std::string& context) const {
  return post_compressed(destination_->root_url + "/clientlib/rest/v2/write/experiment/output",
                         store::dump({{"experimentKey", key_},
                                      {"runContext", store::text_or_null(context)},
                                      {"outputLines", lines}}));
}

HttpRequest CometRequests::other(const std::string& name, const Json& value) const {
  return write("api/rest/v2/write/experiment/log-other",
               {{"key", wire_name(name)}, {"value", wire_value(value, false)}});
}

HttpRequest CometRequests::tags(const Json& names) const {
  return post_signed("tags/add-tags-to-experiment",
                     {{"experimentKey", key_}, {"addedTags", names}});
}

Json CometRequests::upload_parameters(const Asset& asset) const {
  Json parameters = asset_parameters(asset);
  parameters.update({{"experimentId", key_}, {"projectId", project_id_}, {"runId", run_id_}});
  return parameters;
}

HttpRequest CometRequests::file(const Asset& asset) const {
  HttpRequest request = get(
      concat(destination_->client_url, upload_route_of(asset), query_of(upload_parameters(asset))));
  request.method = HttpRequest::Method::post;
  request.form_field = "file";
  if (!asset.label.metadata.empty()) request.metadata = store::dump(asset.label.metadata);
  return request;
}

HttpRequest CometRequests::link(const Asset& asset, const std::string& uri) const {
  const store::FileAttributes& label = asset.label;
  if (!label.model.empty()) {
    const Json entity{{"assetId", label.id}, {"remoteUrl", uri}, {"fileName", label.name}};
    return write("clientlib/asset/log-remote-model", {{"apiKey", destination_->api_key},
                                                      {"modelName", label.model},
                                                      {"remoteEntities", Json::array({entity})}});
  }
  Json parameters = upload_parameters(asset);
  parameters.erase("extension");
  parameters["isRemote"] = true;
  HttpRequest request = file(asset);
  request.url = concat(destination_->client_url, "asset/upload", query_of(parameters));
  request.form_field = "link";
  request.body = uri;
  return request;
}

HttpRequest CometRequests::start_parts(const Asset& asset, std::size_t count) const {
  Json body = upload_parameters(asset);
  body["metadata"] =
      asset.label.metadata.empty() ? Json() : Json(store::dump(asset.label.metadata));
  body["startUploadParams"] = {{"cloudType", "AWS"},
                               {"preSignUrlTimeoutSec", destination_->quotas.multipart_seconds},
                               {"numOfFileParts", count}};
  return post_signed(concat(upload_route_of(asset), "-start"), std::move(body));
}

HttpRequest CometRequests::finish_parts(const Asset& asset, const Json& request_id,
                                        const std::vector<std::string>& etags,
                                        std::uint64_t bytes) const {
  Json parts = Json::array();
  for (const std::string& etag : etags)
    parts.push_back({{"ETag", etag}, {"PartNumber", parts.size() + 1}});
  return post_signed(concat(upload_route_of(asset), "-complete"),
                     {{"requestId", request_id},
                      {"succeed", !etags.empty()},
                      {"fileSize", etags.empty() ? Json(-1) : Json(bytes)},
                      {"uploadedFileParts", std::move(parts)}});
}

HttpRequest CometRequests::read(std::string_view what) const {
  return get(
      concat(destination_->root_url, "/api/rest/v2/experiment/", what, "?experimentKey=", key_));
}

HttpRequest CometRequests::read_metric(std::string_view name) const {
  HttpRequest request = read("metrics/get-metric");
  request.url += "&metricName=" + url_encoded(name);
  return request;
}

HttpRequest CometRequests::read_asset(std::string_view id) const {
  HttpRequest request = read("asset/get-asset");
  request.url += concat("&assetId=", url_encoded(id), "&allow301=true");
  return request;
}

HttpRequest CometRequests::read_workspaces() const {
  return get(destination_->root_url + "/api/rest/v2/workspaces");
}

}  // namespace waypost::uploader
