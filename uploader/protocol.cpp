#include "uploader/protocol.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include <curl/curl.h>

#include "store/clock.hpp"
#include "store/hash.hpp"
#include "store/text.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

/// Comet refuses a client whose version it finds too old, so this is the SDK's that we follow.
constexpr std::string_view protocol_version = "3.59.1";
constexpr std::size_t name_characters_max = 100;
constexpr std::size_t value_characters_max = 1000;

/// The number of bytes in the first `count` characters.
std::size_t bytes_of_characters(std::string_view text, std::size_t count) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool starts_character = (static_cast<unsigned char>(text[at]) & 0xC0U) != 0x80;
    if (starts_character && count-- == 0) return at;
  }
  return text.size();
}

std::string cut_to(std::string text, std::size_t characters, const std::string& ending) {
  if (bytes_of_characters(text, characters) == text.size()) return text;
  return text.substr(0, bytes_of_characters(text, characters - ending.size())) + ending;
}

/// The SDK cuts names the same way but for the hash, without which two could become one.
std::string wire_name(const std::string& name) {
  return cut_to(name, name_characters_max,
                concat(" ", store::content_hash(name).substr(0, 6), " [truncated]"));
}

/// Comet takes scalars, and for parameters lists of them. Anything else goes as its JSON text.
Json wire_value(const Json& value, bool allows_list) {
  if (allows_list && value.is_array() &&
      std::ranges::all_of(value, [](const Json& item) { return item.is_primitive(); })) {
    return value;
  }
  if (value.is_primitive() && !value.is_string()) return value;
  return cut_to(value.is_string() ? value.get<std::string>() : store::dump(value),
                value_characters_max, " [truncated]");
}

std::string url_encoded(std::string_view text) {
  if (text.empty()) return {};
  const char* const start = text.data();
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, start, static_cast<int>(text.size())), curl_free);
  return encoded.get();
}

std::string gzipped(std::string_view text) {
  constexpr int gzip_window_bits = 15 + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window_bits, 8, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string query_text(const Json& id) {
  if (id.is_null()) return {};
  return url_encoded(id.is_string() ? id.get<std::string>() : store::dump(id));
}

}  // namespace

std::string metric_name_of(const store::SeriesKey& key) {
  return wire_name(key.rank == 0 ? key.name : concat("rank", key.rank, "/", key.name));
}

PointEncoder::PointEncoder(const store::SeriesKey& key)
    : opening_(concat(R"({"metricName":)", store::dump(metric_name_of(key)), R"(,"context":)",
                      store::json_string_or_null(key.context), R"(,"metricValue":)")) {}

void PointEncoder::append(std::string& values, const store::Point& point) const {
  if (!values.empty()) values += ',';
  values += opening_;
  values += store::json_number(point.value);
  values += R"(,"step":)";
  values += (point.flags & store::has_step) != 0 ? std::to_string(point.step) : "null";
  values += R"(,"epoch":)";
  values += (point.flags & store::has_epoch) != 0 ? store::json_number(point.epoch) : "null";
  values += R"(,"timestamp":)";
  values += std::to_string(point.time_ms);
  values += '}';
}

Json parameter_entry(std::span<const std::string> path, const Json& value, std::int64_t time_ms) {
  std::string name = path.front();
  for (const std::string& part : path.subspan(1)) name += "|" + part;
  return {{"parameterName", wire_name(name)},
          {"parameterValue", wire_value(value, true)},
          {"step", nullptr},
          {"source", "manual"},
          {"context", nullptr},
          {"timestamp", time_ms}};
}

Protocol::Protocol(const Destination& destination, std::string key)
    : destination_(&destination), key_(std::move(key)) {}

HttpRequest Protocol::get(std::string url) const {
  return {.url = std::move(url),
          .headers = {"Authorization: " + destination_->api_key,
                      "X-COMET-DEBUG-EXPERIMENT-KEY: " + key_}};
}

HttpRequest Protocol::post(std::string url, std::string body) const {
  HttpRequest request = get(std::move(url));
  request.kind = HttpRequest::Kind::post;
  request.headers.emplace_back("Content-Type: application/json;charset=utf-8");
  request.body = std::move(body);
  return request;
}

HttpRequest Protocol::post_batch(std::string_view kind, std::string_view values) const {
  HttpRequest request =
      post(concat(destination_->client_url, "batch/logger/experiment/", kind),
           gzipped(concat(R"({"experimentKey":")", key_, R"(","values":[)", values, "]}")));
  request.headers.emplace_back("Content-Encoding: gzip");
  return request;
}

HttpRequest Protocol::add_run(const std::string& project, const std::string& workspace,
                              bool offline) const {
  return post(destination_->client_url + "logger/add/run",
              store::dump({{"apiKey", destination_->api_key},
                           {"experimentKey", key_},
                           {"projectName", text_or_null(project)},
                           {"teamName", text_or_null(workspace)},
                           {"offline", offline},
                           {"getOrCreateEnabled", false},
                           {"libVersion", protocol_version},
                           {"local_timestamp", store::now_ms()}}));
}

HttpRequest Protocol::get_run() const {
  return post(destination_->client_url + "logger/get/run",
              store::dump({{"apiKey", destination_->api_key},
                           {"previousExperiment", key_},
                           {"libVersion", protocol_version},
                           {"local_timestamp", store::now_ms()}}));
}

std::optional<std::string> Protocol::accept_handshake(const Json& reply) {
  if (!reply.is_object() || !reply.contains("runId")) return std::nullopt;
  run_id_ = reply.at("runId");
  project_id_ = reply.value("project_id", Json());
  const Json prefix = reply.value("focusUrl", Json());
  return prefix.is_string() ? destination_->sanitize(prefix.get<std::string>() + key_) : "";
}

HttpRequest Protocol::status(bool is_alive, bool offline) const {
  return post(destination_->client_url + "status-report/update",
              store::dump({{"apiKey", destination_->api_key},
                           {"runId", run_id_},
                           {"experimentKey", key_},
                           {"projectId", project_id_},
                           {"is_alive", is_alive},
                           {"offline", offline},
                           {"local_timestamp", store::now_ms()}}));
}

HttpRequest Protocol::recorded_times(std::optional<std::int64_t> start_ms,
                                     std::int64_t end_ms) const {
  return post(destination_->client_url + "status-report/offline-metadata",
              store::dump({{"apiKey", destination_->api_key},
                           {"runId", run_id_},
                           {"experimentKey", key_},
                           {"startTimestamp", start_ms ? Json(*start_ms) : Json()},
                           {"endTimestamp", end_ms}}));
}

HttpRequest Protocol::crash(const std::string& error, bool has_crashed) const {
  return post(destination_->rest_url + "write/experiment/update-status",
              store::dump({{"experimentKey", key_},
                           {"isAlive", false},
                           {"error", error.empty() ? Json() : wire_value(error, false)},
                           {"hasCrashed", has_crashed}}));
}

HttpRequest Protocol::metrics(std::string_view values) const {
  return post_batch("metric", values);
}

HttpRequest Protocol::parameters(const Json& entries) const {
  const std::string list = store::dump(entries);
  return post_batch("parameter", std::string_view(list).substr(1, list.size() - 2));
}

HttpRequest Protocol::other(const std::string& name, const Json& value) const {
  return post(destination_->rest_url + "write/experiment/log-other",
              store::dump({{"experimentKey", key_},
                           {"key", wire_name(name)},
                           {"value", wire_value(value, false)}}));
}

HttpRequest Protocol::tags(const Json& names) const {
  return post(
      destination_->client_url + "tags/add-tags-to-experiment",
      store::dump(
          {{"apiKey", destination_->api_key}, {"experimentKey", key_}, {"addedTags", names}}));
}

HttpRequest Protocol::asset(const Asset& asset) const {
  std::string url =
      concat(destination_->client_url, "asset/upload?experimentId=", key_,
             "&projectId=", query_text(project_id_), "&runId=", query_text(run_id_),
             "&assetId=", asset.id, "&fileName=", url_encoded(asset.file_name), "&overwrite=False");
  const std::string extension = store::Path(asset.file_name).extension();
  if (extension.size() > 1) url += "&extension=" + url_encoded(extension.substr(1));
  if (asset.step) url += concat("&step=", *asset.step);
  if (!asset.model.empty()) url += "&type=model-element&groupingName=" + url_encoded(asset.model);
  HttpRequest request = get(std::move(url));
  request.kind = HttpRequest::Kind::post_file;
  return request;
}

HttpRequest Protocol::read_metadata() const {
  return get(concat(destination_->rest_url, "experiment/metadata?experimentKey=", key_));
}

HttpRequest Protocol::read_others() const {
  return get(concat(destination_->rest_url, "experiment/log-other?experimentKey=", key_));
}

HttpRequest Protocol::read_metric(std::string_view name) const {
  return get(concat(destination_->rest_url, "experiment/metrics/get-metric?experimentKey=", key_,
                    "&metricName=", url_encoded(name)));
}

}  // namespace waypost::uploader
