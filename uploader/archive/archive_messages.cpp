#include "uploader/archive/archive_messages.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/read/metadata.hpp"
#include "store/read/text_points.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/metadata_encoding.hpp"
#include "uploader/destination/outgoing_file.hpp"

namespace waypost::uploader {
namespace {

std::string as_text(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  return value.is_string() ? value.get<std::string>() : store::dump(value);
}

store::FileAttributes label_in(const Json& payload) {
  const Json& given = field_of(payload, "additional_params");
  const std::string route = text_field(payload, "upload_type");
  const bool is_image = route == "visualization" || route == "shap" || route == "prophet";
  store::FileAttributes label{.name = text_field(given, is_image ? "figName" : "fileName"),
                              .step = integer_field(given, "step"),
                              .epoch = integer_field(given, "epoch"),
                              .context = text_field(given, "context"),
                              .type = text_field(given, "type"),
                              .model = text_field(given, "groupingName"),
                              .overwrites = field_of(given, "overwrite") == true,
                              .extension = text_field(given, "extension"),
                              .id = text_field(given, is_image ? "imageId" : "assetId")};
  if (field_of(payload, "metadata").is_object()) label.metadata = payload.at("metadata");
  if (label.type == "model-element" && !label.model.empty()) label.type.clear();
  if (is_image) label.type = image_type;
  if (route == store::git_patch_type) label.type = store::git_patch_type;
  if (label.name.empty())
    label.name = route == store::git_patch_type ? "git_diff.patch.zip" : "unnamed";
  return label;
}

}  // namespace

MessageReader::MessageReader(ZipReader& zip, store::BulkWriter& writer, std::int64_t start_ms)
    : zip_(&zip), writer_(&writer), time_ms_(start_ms) {}

void MessageReader::add(const Json& message) {
  const Json& payload = field_of(message, "payload");
  time_ms_ = time_field(payload, "local_timestamp", time_ms_);
  try {
    add_payload(text_field(message, "type"), payload);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw Error(ErrorKind::invalid,
                concat("a malformed message: ", reason.substr(reason.find(' ') + 1, 200)));
  }
}

void MessageReader::add_payload(const std::string& type, const Json& payload) {
  if (type == "metric_msg") {
    add_metric(payload);
  } else if (type == "parameter_msg") {
    add_parameter(payload);
  } else if (type == "log_other") {
    add_other(payload.at("key"), payload.at("value"));
  } else if (type == "standard_output") {
    add_output(payload, payload.at("output"));
  } else if (type == "file_upload") {
    add_file(payload);
  } else if (type == "remote_file") {
    add_event(store::EventKind::link,
              store::link_event(label_in(payload), text_field(payload, "remote_uri")));
  } else if (type == "remote_model") {
    add_remote_model(payload);
  } else if (type == "html" || type == "htmlOverride") {
    for (const Json& body : store::html_events(as_text(payload.at(type)), type != "html"))
      add_event(store::EventKind::html, body);
  } else if (type == "ws_msg") {
    add_old_form(payload);
  } else if (const std::optional<Json> detail = detail_of_message(type, payload)) {
    add_event(store::EventKind::detail, *detail);
  } else {
    throw Error(ErrorKind::invalid, concat("a message of the type ", store::in_quotes(type),
                                           ", which Waypost cannot deliver"));
  }
}

void MessageReader::add_old_form(const Json& payload) {
  struct Renaming {
    const char* field;
    const char* type;
    /// The field in which the current form has the value. Null if the value is its payload.
    const char* new_field;
  };
  static constexpr std::array<Renaming, 13> renamings{{
      {"log_system_info", "system_info", "system_info"},
      {"log_dependency", "log_dependency", nullptr},
      {"env_details", "system_details", nullptr},
      {"git_meta", "git_metadata", "git_metadata"},
      {"fileName", "file_name", "file_name"},
      {"html", "html", "html"},
      {"htmlOverride", "htmlOverride", "htmlOverride"},
      {"graph", "graph", "graph"},
      {"code", "code", "code"},
      {"gpu_static_info", "gpu_static_info", "gpu_static_info"},
      {"installed_packages", "installed_packages", "installed_packages"},
      {"os_packages", "os_packages", "os_packages"},
      {"cloud_details", "cloud_details", nullptr},
  }};
  const auto has = [&](const char* field) { return !field_of(payload, field).is_null(); };
  if (has("metric")) {
    add_metric(payload);
  } else if (has("param") || has("params")) {
    add_parameter(payload);
  } else if (has("stdout")) {
    add_output(payload, payload.at("stdout"));
  } else if (has("log_other")) {
    add_other(payload.at("log_other").at("key"), payload.at("log_other").at("val"));
  } else {
    const auto* const form = std::ranges::find_if(renamings, has, &Renaming::field);
    if (form == renamings.end())
      throw Error(ErrorKind::invalid, "an old message of an unknown form");
    const Json& value = payload.at(form->field);
    add_payload(form->type,
                form->new_field == nullptr ? value : Json::object({{form->new_field, value}}));
  }
}

void MessageReader::add_metric(const Json& payload) {
  const Json& metric = payload.at("metric");
  const std::string name = as_text(metric.at("metricName"));
  const Json& value = metric.at("metricValue");
  const std::string context = text_field(payload, "context");
  Position position{.step = integer_field(metric, "step"),
                    .epoch = number_field(metric, "epoch"),
                    .context = context};
  if (position.epoch && !std::isfinite(*position.epoch)) position.epoch.reset();
  const std::string word = text_field(metric, "metricValue");
  const bool is_number =
      value.is_number() || word == "NaN" || word == "Infinity" || word == "-Infinity";
  if (is_number) {
    writer_->add_number(time_ms_, name, number_field(metric, "metricValue").value(), position);
  } else {
    add_event(store::EventKind::text, store::text_event(name, as_text(value), position));
  }
  const std::optional<double> step = number_field(metric, "step");
  if (step && (!position.step || *step != static_cast<double>(*position.step))) ++cut_steps_;
}

void MessageReader::add_parameter(const Json& payload) {
  const Json& given =
      field_of(payload, "param").is_null() ? payload.at("params") : payload.at("param");
  Json entry = parameter_from_comet(
      as_text(given.at("paramName")), given.at("paramValue"),
      {{"context", store::text_or_null(text_field(payload, "context"))},
       {"step", field_of(given, "step").is_number() ? given.at("step") : Json()},
       {"source", given.value("source", Json("auto-logged"))}});
  if (entry.at("value").is_structured() || text_field(entry, "value").size() > store::kibibyte) {
    if (store::dump(entry).size() > store::record_bytes_max / 2) {
      throw Error(ErrorKind::invalid, "a parameter of more than 2 MiB");
    }
  }
  const std::string name = entry.at("name");
  parameters_[name] = {time_ms_, std::move(entry)};
}

void MessageReader::add_other(const Json& name, const Json& value) {
  store::check_name("name", as_text(name));
  if (name == "Name" && value.is_string() && store::is_name(value.get_ref<const std::string&>())) {
    add_event(store::EventKind::name, {{"name", value}});
  } else {
    add_event(store::EventKind::other, {{"name", as_text(name)}, {"value", value}});
  }
}

void MessageReader::add_output(const Json& payload, const Json& text) {
  store::OutputEvent body{.is_stderr = field_of(payload, "stderr") == true,
                          .context = text_field(payload, "context")};
  if (!body.context.empty()) store::check_name("context", body.context);
  const bool is_later = time_ms_ - output_.time_ms >= 1000;
  if (body != output_.body || is_later || output_.text.size() > store::output_bytes_max)
    flush_output();
  if (output_.text.empty()) output_ = {.body = std::move(body), .text = {}, .time_ms = time_ms_};
  output_.text += as_text(text);
}

void MessageReader::flush_output() {
  for (const std::string_view chunk : store::split_utf8(output_.text, store::output_bytes_max)) {
    writer_->add(output_.time_ms, output_.body, chunk);
  }
  output_.text.clear();
}

void MessageReader::add_file(const Json& payload) {
  const store::FileAttributes label = label_in(payload);
  const std::optional<ZipReader::Entry> entry = zip_->find(text_field(payload, "file_path"));
  if (!entry) {
    throw Error(ErrorKind::invalid,
                concat("the file ", store::in_quotes(label.name), ", which is not in the archive"));
  }
  const std::optional<ZipReader::InPlace> in_place =
      entry->bytes > store::inline_file_bytes_max ? zip_->find_in_place(*entry) : std::nullopt;
  const auto read = [&](const store::BlockSink& take) {
    if (!in_place) zip_->read(*entry, take);
  };
  store::FileEvent event = store::store_file(writer_->folder(), writer_->attempt(), label, read);
  if (in_place) {
    // The event is then that of an empty file, and is made to name the bytes in the archive.
    const store::FileDigest& digest = in_place->digest;
    event.body.update({{"hash", digest.hash}, {"bytes", digest.bytes}, {"inline", false}});
    files_in_place_.push_back({store::stored_path_of(digest), digest, in_place->content});
  }
  add_event(store::EventKind::file, event.body, event.data);
}

void MessageReader::add_remote_model(const Json& payload) {
  std::vector<Json> links;
  for (const Json& asset : payload.at("remote_assets")) {
    const std::string uri = text_field(asset, "remoteUrl");
    const std::string name = text_field(asset, "fileName");
    links.push_back(store::link_event({.name = name.empty() ? "unnamed" : name,
                                       .model = as_text(payload.at("model_name")),
                                       .id = text_field(asset, "assetId")},
                                      uri));
  }
  for (const Json& link : links) add_event(store::EventKind::link, link);
}

void MessageReader::add_event(store::EventKind kind, const Json& body, std::string_view data) {
  writer_->add_event(time_ms_, kind, body, data);
}

void MessageReader::finish() {
  flush_output();
  for (const auto& [name, given] : parameters_) {
    writer_->add_event(given.first, store::EventKind::params,
                       {{"values", Json::array({given.second})}});
  }
}

}  // namespace waypost::uploader
