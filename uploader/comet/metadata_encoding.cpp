#include "uploader/comet/metadata_encoding.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"

namespace waypost::uploader {
namespace {

/// One field's name in the store, in a request and in an archive.
struct Field {
  const char* stored;
  const char* sent;
  const char* archived;
};

constexpr std::array<Field, 14> host_fields{{
    {"command", "command", "command"},
    {"env", "env", "env"},
    {"executable", "executable", "python_exe"},
    {"hostname", "hostname", "hostname"},
    {"ip", "ip", "ip"},
    {"machine", "machine", "machine"},
    {"os", "os", "os"},
    {"os_release", "osRelease", "os_release"},
    {"os_type", "osType", "os_type"},
    {"pid", "pid", "pid"},
    {"processor", "processor", "processor"},
    {"python_version", "pythonVersion", "python_version"},
    {"python_version_verbose", "pythonVersionVerbose", "python_version_verbose"},
    {"user", "user", "user"},
}};
constexpr std::array<Field, 5> git_fields{{
    {"branch", "branch", "branch"},
    {"commit", "parent", "parent"},
    {"origin", "origin", "origin"},
    {"root", "root", "root"},
    {"user", "user", "user"},
}};
constexpr std::array<Field, 2> cloud_fields{{
    {"provider", "provider", "provider"},
    {"metadata", "metadata", "cloud_metadata"},
}};

/// One topic, with its request's route and its archive message's type.
struct Form {
  std::string_view topic;
  std::string_view route;
  std::string_view message;
  /// The field of the request, and of the payload, that holds the value. Null if it is all of it.
  const char* sent_as = nullptr;
  const char* archived_as = nullptr;
  /// The fields, if the value is a record.
  std::span<const Field> fields{};
  /// For a value that is any map, which Comet takes as pairs: the names of their two fields.
  std::array<const char*, 2> pair{};
};

constexpr std::string_view system_route = "clientlib/rest/v2/write/experiment/system-details";
constexpr std::array<Form, 12> forms{{
    {"host", system_route, "system_details", nullptr, nullptr, host_fields},
    {"packages", system_route, "installed_packages", "installedPackages", "installed_packages"},
    {"os_packages", system_route, "os_packages", "osPackages", "os_packages"},
    {"gpus", system_route, "gpu_static_info", "gpuStaticInfoList", "gpu_static_info"},
    {"system_info",
     system_route,
     "system_info",
     "logAdditionalSystemInfoList",
     "system_info",
     {},
     {"key", "value"}},
    {"dependencies",
     "api/rest/v2/write/experiment/dependencies",
     "log_dependency",
     "logDependencies",
     nullptr,
     {},
     {"name", "version"}},
    {"git", "api/rest/v2/write/experiment/git/metadata", "git_metadata", nullptr, "git_metadata",
     git_fields},
    {"cloud", "api/rest/v2/write/experiment/cloud-details", "cloud_details", nullptr, nullptr,
     cloud_fields},
    {"graph", "api/rest/v2/write/experiment/graph", "graph", "graph", "graph"},
    {"script", "api/rest/v2/write/experiment/file-path", "file_name", "filePath", "file_name"},
    {"code", "api/rest/v2/write/experiment/code", "code", "code", "code"},
    // An archive has only the tags that are left, and needs no such message.
    {removed_tags_topic, "api/rest/v2/write/experiment/tags/delete", "", "tags"},
}};

const Form* form_with(std::string_view Form::* name, std::string_view wanted) {
  const auto* const found = std::ranges::find(forms, wanted, name);
  return found == forms.end() ? nullptr : found;
}

/// Comet wants every field of a record, also those that are null.
Json renamed(const Form& form, const Json& value, const char* Field::* from,
             const char* Field::* to) {
  if (form.fields.empty()) return value;
  Json record = Json::object();
  for (const Field& field : form.fields) record[field.*to] = field_of(value, field.*from);
  return record;
}

Json pairs_of(const Form& form, const Json& map) {
  Json pairs = Json::array();
  for (const auto& [name, value] : map.items())
    pairs.push_back({{form.pair[0], name}, {form.pair[1], value}});
  return pairs;
}

Json wrapped(const char* field, Json value) {
  return field == nullptr ? value : Json::object({{field, std::move(value)}});
}

}  // namespace

std::vector<MetadataItem> comet_metadata_items(const store::Experiment& experiment) {
  using Kind = MetadataItem::Kind;
  store::Metadata metadata(experiment.history());
  const std::int64_t time_ms = experiment.last_seen_ms();
  if (!metadata.name.empty()) metadata.others["Name"] = metadata.name;
  std::vector<MetadataItem> items;
  for (const auto& [stored_name, values] : metadata.parameters) {
    const store::ParameterValue& last = values.back();
    const std::string name = parameter_name_of(last);
    const std::string context = text_field(last.extras, "context");
    items.push_back({Kind::parameter, context.empty() ? name : concat(context, "_", name),
                     comet_value(last.value, true), last.time_ms, name, last.extras});
    if (last.path.size() > 1) metadata.others["hasNestedParams"] = true;
  }
  for (const auto& [name, value] : metadata.others)
    items.push_back({Kind::other, comet_name(name), value});
  add_labels(items, metadata, {.name = "Note"});
  if (metadata.html) items.push_back({Kind::html, "", *metadata.html, time_ms});
  for (const auto& [topic, value] : metadata.details) {
    if (form_with(&Form::topic, topic) != nullptr)
      items.push_back({Kind::topic, topic, value, time_ms});
  }
  return items;
}

Json parameter_entry(const MetadataItem& parameter) {
  const std::string source = text_field(parameter.extras, "source");
  return {{"parameterName", parameter.bare_name},
          {"parameterValue", parameter.value},
          {"step", field_of(parameter.extras, "step")},
          {"source", source.empty() ? "manual" : source},
          {"context", store::text_or_null(text_field(parameter.extras, "context"))},
          {"timestamp", parameter.time_ms}};
}

DetailWrite detail_write(const std::string& topic, const Json& value, std::int64_t time_ms) {
  const Form* const form = form_with(&Form::topic, topic);
  Json body = wrapped(form->sent_as, form->pair[0] != nullptr
                                         ? pairs_of(*form, value)
                                         : renamed(*form, value, &Field::stored, &Field::sent));
  if (topic == "dependencies") body["timestamp"] = time_ms;
  return {.route = form->route, .body = std::move(body), .is_put = topic == "dependencies"};
}

std::vector<Json> detail_messages(const std::string& topic, const Json& value,
                                  std::int64_t time_ms) {
  const Form* const form = form_with(&Form::topic, topic);
  if (form == nullptr || form->message.empty()) return {};
  const Json values = form->pair[0] != nullptr
                          ? pairs_of(*form, value)
                          : Json::array({renamed(*form, value, &Field::stored, &Field::archived)});
  std::vector<Json> messages;
  for (const Json& one : values) {
    Json payload = wrapped(form->archived_as, one);
    if (topic == "dependencies" || topic == "code") payload["local_timestamp"] = time_ms;
    // Only the old form of message has a place for code.
    messages.push_back(
        {{"type", topic == "code" ? "ws_msg" : form->message}, {"payload", std::move(payload)}});
  }
  return messages;
}

std::optional<Json> detail_of_message(const std::string& type, const Json& payload) {
  const Form* const form = form_with(&Form::message, type);
  if (form == nullptr || type.empty()) return std::nullopt;
  const Json& given = form->archived_as == nullptr ? payload : payload.at(form->archived_as);
  Json value = renamed(*form, given, &Field::archived, &Field::stored);
  if (form->pair[0] != nullptr) {
    const Json& name = given.at(form->pair[0]);
    value = Json::object();
    value[name.is_string() ? name.get<std::string>() : store::dump(name)] = given.at(form->pair[1]);
  }
  return Json{{"topic", form->topic}, {"value", std::move(value)}};
}

}  // namespace waypost::uploader
