#include "store/anonymizer.hpp"

#include <algorithm>
#include <array>

#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

bool is_word_letter_at(const std::string& text, std::size_t at) {
  return at < text.size() && is_letter_or_digit(text[at]);
}

void drop_naming_fields(const std::string& topic, Json& value) {
  if (topic == "system_info" && value.is_object()) {
    std::erase_if(value.get_ref<Json::object_t&>(),
                  [](const auto& entry) { return entry.first.starts_with("SLURM_"); });
  }
  if (topic == "configs") value = Json::object();
  if (!value.is_object() || (topic != "host" && topic != "git" && topic != "launch")) return;
  for (const char* field : {"hostname", "ip", "user", "env", "executable", "root", "origin",
                            "directory", "package_folders", "variables", "wrapper"}) {
    value.erase(field);
  }
}

}  // namespace

Anonymizer::Anonymizer(const Experiment& experiment) {
  for (const std::string& name : {host_name(), variable("USER"), variable("LOGNAME")}) learn(name);
  for (const Attempt& attempt : experiment.attempts()) learn(attempt.start.host);
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind != "detail" || !event.body.at("value").is_object()) continue;
    for (const char* field : {"hostname", "ip", "user"}) {
      const Json name = event.body.at("value").value(field, Json());
      if (name.is_string()) learn(name);
    }
  }
}

void Anonymizer::learn(const std::string& name) {
  // These name nobody, and are words of their own in other text.
  constexpr std::array<std::string_view, 4> generic{"root", "user", "host", "localhost"};
  if (name.size() < 2 || std::ranges::count(generic, name) > 0) return;
  names_.emplace(name.size(), name);
  const bool has_domain = name.find('.') != std::string::npos &&
                          std::isdigit(static_cast<unsigned char>(name.back())) == 0;
  if (has_domain) learn(name.substr(0, name.find('.')));
}

AttemptStart Anonymizer::without_names(AttemptStart start) const {
  // Without these, the uploader's own settings say where it goes.
  if (finds_name_in(start.workspace)) start.workspace.clear();
  if (finds_name_in(start.project)) start.project.clear();
  start.host.clear();
  start.slurm_job.clear();
  start.process = {};
  return start;
}

std::string Anonymizer::cleaned(std::string text) const {
  constexpr std::string_view mask = "***";
  for (const auto& [size, name] : names_) {
    for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
      if (is_word_letter_at(text, at - 1) || is_word_letter_at(text, at + size)) continue;
      text.replace(at, size, mask);
    }
  }
  return text;
}

void Anonymizer::clean(Json& value) const {
  if (value.is_string()) value = cleaned(value);
  if (!value.is_structured()) return;
  for (Json& item : value) clean(item);
}

void Anonymizer::clean(Event& event, std::string& data) const {
  Json body = parse_stored_json(event.json);
  if (event.kind == "start") {
    event.json = encode_start(without_names(decode_start(body)));
    return;
  }
  if (event.kind == "output") data = cleaned(std::move(data));
  if (event.kind == "detail") drop_naming_fields(body.at("topic"), body.at("value"));
  if (event.kind == "name") clean(body.at("name"));
  if (event.kind == "params") {
    for (Json& entry : body.at("values")) clean(entry.at("value"));
  }
  for (const char* field : {"value", "error", "tags", "html", "uri", "metadata"}) {
    if (body.contains(field)) clean(body.at(field));
  }
  event.json = dump(body);
}

}  // namespace waypost::store
