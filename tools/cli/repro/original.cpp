#include "tools/cli/repro/original.hpp"

#include <algorithm>
#include <map>

#include "store/limits.hpp"
#include "store/redactor.hpp"

namespace waypost::cli {
namespace {

using store::Json;

/// The details of each attempt that recorded its command or its recipe.
std::map<std::size_t, Json> starts_of(const store::Experiment& experiment) {
  std::map<std::size_t, Json> starts;
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (event.kind != "detail") continue;
    Json& topic = starts[event.attempt][event.body.at("topic").get<std::string>()];
    const Json& value = event.body.at("value");
    if (topic.is_object() && value.is_object()) {
      topic.update(value);
    } else {
      topic = value;
    }
  }
  std::erase_if(starts, [](const auto& start) {
    return !start.second.contains("recipe") &&
           !start.second.contains(Json::json_pointer("/host/command"));
  });
  return starts;
}

Json course_in(const Json& details) {
  return details.contains("recipe") ? details.at("recipe") : details.at("host").at("command");
}

}  // namespace

Original::Original(const store::Experiment& experiment) {
  const std::vector<store::Attempt>& attempts = experiment.attempts();
  const std::map<std::size_t, Json> starts = starts_of(experiment);
  if (starts.empty()) {
    throw Error(ErrorKind::not_found,
                "the experiment has no record of its command: it was imported or logged from a "
                "shell, or the capture of `command` was off");
  }
  const auto& [chosen, recorded] = *std::ranges::max_element(starts, {}, [&](const auto& start) {
    const store::Attempt& attempt = attempts[start.first];
    return std::tuple(attempt.role == Role::training, attempt.launch_order, -attempt.rank);
  });
  details = recorded;
  for (const auto& [index, other] : starts) {
    const bool is_earlier = attempts[index].role == Role::training &&
                            attempts[index].launch_order < attempts[chosen].launch_order;
    has_changed_course =
        has_changed_course || (is_earlier && course_in(other) != course_in(details));
  }
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (event.attempt != chosen) continue;
    for (const Json& entry : event.kind == "params" ? event.body.at("values") : Json::array())
      params[entry.at("name").get<std::string>()] = entry.at("value");
    // Not `logged_files`, which lists a file only under the first launch that logged it.
    if (event.kind == "file")
      files.push_back(
          {.label = {.name = event.body.at("name"), .type = event.body.value("type", "")},
           .digest = {event.body.at("hash"), event.body.at("bytes")},
           .event = &event});
  }
}

Json Original::field(const char* topic, const char* name) const {
  const auto found = details.find(topic);
  return found != details.end() && found->contains(name) ? found->at(name) : Json();
}

std::string Original::text(const char* topic, const char* name) const {
  const Json value = field(topic, name);
  return value.is_string() ? value.get<std::string>() : "";
}

std::vector<std::string> Original::words(const char* topic, const char* name) const {
  std::vector<std::string> found;
  for (const Json& word : field(topic, name))
    found.push_back(word.is_string() ? word.get<std::string>() : store::dump(word));
  return found;
}

const store::LoggedFile* Original::file(const std::string& name) const {
  const store::LoggedFile* last = nullptr;
  for (const store::LoggedFile& one : files) last = one.label.name == name ? &one : last;
  return last;
}

bool differs_from_stored(const store::Path& file, const store::LoggedFile& stored) {
  try {
    if (store::digest_file(file) == stored.digest) return false;
    const std::string cleaned =
        store::Redactor().cleaned_file(file.native(), store::read_file(file, 16 * store::mebibyte));
    return store::content_hash(cleaned) != stored.digest.hash;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace waypost::cli
