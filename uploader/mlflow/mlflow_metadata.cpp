#include "uploader/mlflow/mlflow_metadata.hpp"

#include <algorithm>
#include <array>

#include "store/read/metadata.hpp"
#include "uploader/mlflow/names.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

/// The details that are sent. The rest serve only `waypost repro`.
constexpr std::array<std::string_view, 11> mlflow_topics{
    "host", "packages", "os_packages", "gpus",   "system_info", "dependencies",
    "git",  "cloud",    "graph",       "script", "code"};

/// A tag that MLflow's pages show in a place of its own.
struct KnownTag {
  std::string_view topic;
  /// The field of the topic's value, or empty for all of it.
  std::string_view field;
  const char* tag;
};

constexpr std::array<KnownTag, 7> known_tags{{
    {"name", "", "mlflow.runName"},
    {"note", "", "mlflow.note.content"},
    {"script", "", "mlflow.source.name"},
    {"host", "user", "mlflow.user"},
    {"git", "commit", "mlflow.source.git.commit"},
    {"git", "branch", "mlflow.source.git.branch"},
    {"git", "origin", "mlflow.source.git.repoURL"},
}};

/// Spells the three words as Python does, since users search for what MLflow's client wrote.
std::string mlflow_text(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (value.is_null()) return "None";
  return value.is_string() ? value.get<std::string>() : store::dump(value);
}

/// Returns the value that each launch ended with, without those that changed nothing.
Json values_by_launch(const std::vector<store::ParameterValue>& values,
                      const std::vector<store::Attempt>& attempts) {
  Json list = Json::array();
  for (std::size_t index = 0; index < values.size(); ++index) {
    const bool is_last_of_launch =
        index + 1 == values.size() || attempts[values[index].attempt].launch_order !=
                                          attempts[values[index + 1].attempt].launch_order;
    if (is_last_of_launch && (list.empty() || list.back() != values[index].value))
      list.push_back(values[index].value);
  }
  return list;
}

}  // namespace

std::vector<MetadataItem> mlflow_metadata_items(const store::Experiment& experiment) {
  using Kind = MetadataItem::Kind;
  store::Metadata metadata(experiment.history());
  std::vector<MetadataItem> items;
  for (const auto& [name, values] : metadata.parameters) {
    const Json list = values_by_launch(values, experiment.attempts());
    items.push_back({.kind = Kind::parameter,
                     .name = name,
                     .value = list.size() > 1 ? list : list[0],
                     .extras = {{"has_changed", list.size() > 1}}});
  }
  for (const auto& [name, value] : metadata.others) {
    items.push_back({Kind::other, name, value});
    // Both become MLflow's tags, and the empty value of a plain tag must not replace this one.
    metadata.tags.erase(name);
    if (metadata.removed_tags) metadata.removed_tags->erase(name);
  }
  add_labels(items, metadata, {.kind = Kind::topic, .name = "note"});
  if (!metadata.name.empty()) items.push_back({Kind::topic, "name", metadata.name});
  if (metadata.html) items.push_back({Kind::html, "", *metadata.html});
  for (const auto& [topic, value] : metadata.details) {
    if (std::ranges::count(mlflow_topics, topic) > 0) items.push_back({Kind::topic, topic, value});
  }
  return items;
}

std::vector<std::string> parameter_texts(const MetadataItem& parameter) {
  if (field_of(parameter.extras, "has_changed") != true) return {mlflow_text(parameter.value)};
  std::vector<std::string> texts;
  std::ranges::transform(parameter.value, std::back_inserter(texts), mlflow_text);
  return texts;
}

MlflowValues parameters_to_add(const std::string& name, const std::vector<std::string>& values,
                               const MlflowValues& held) {
  std::vector<std::string> versions;
  const auto next_name = [&] {
    return versions.empty() ? name : concat(name, "::", versions.size() + 1);
  };
  while (held.contains(next_name())) versions.push_back(held.at(next_name()));
  MlflowValues added;
  for (const std::string& value : values) {
    const bool is_there = &value == &values.back() ? !versions.empty() && versions.back() == value
                                                   : std::ranges::count(versions, value) > 0;
    if (is_there) continue;
    added[next_name()] = value;
    versions.push_back(value);
  }
  return added;
}

MlflowValues tags_of(const MetadataItem& item) {
  using Kind = MetadataItem::Kind;
  MlflowValues tags;
  if (item.kind == Kind::other) tags[mlflow_key(item.name)] = mlflow_text(item.value);
  if (item.kind == Kind::tags) {
    for (const Json& tag : item.value) tags[mlflow_key(mlflow_text(tag))] = "";
  }
  for (const KnownTag& known : known_tags) {
    if (item.kind != Kind::topic || item.name != known.topic) continue;
    const Json& value = known.field.empty() ? item.value : field_of(item.value, known.field);
    std::string text = value.is_string() ? value.get<std::string>() : "";
    constexpr std::string_view branches = "refs/heads/";
    if (known.field == "branch" && text.starts_with(branches)) text.erase(0, branches.size());
    if (!text.empty() || known.topic == "note") tags[known.tag] = text;
  }
  return tags;
}

TextArtifact artifact_of(const MetadataItem& item) {
  if (item.kind == MetadataItem::Kind::html)
    return {"waypost/details/report.html", mlflow_text(item.value)};
  if (item.kind != MetadataItem::Kind::topic || item.name == "name" || item.name == "note" ||
      item.name == "script" || item.name == removed_tags_topic)
    return {};
  return {concat("waypost/details/", item.name, item.value.is_string() ? ".txt" : ".json"),
          mlflow_text(item.value)};
}

TextArtifact shorten_value(std::string& value) {
  constexpr std::size_t bytes_max = 6000;
  if (value.size() <= bytes_max) return {};
  TextArtifact whole{concat("waypost/values/", store::content_hash(value), ".txt"), value};
  const std::string ending = concat(" [the whole value is in the artifact ", whole.path, "]");
  value.resize(store::start_of_character(value, bytes_max - ending.size()));
  value += ending;
  return whole;
}

}  // namespace waypost::uploader
