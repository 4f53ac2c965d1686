#include "tools/cli/repro/recorded_launch.hpp"

#include <algorithm>
#include <map>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/read/metadata.hpp"

namespace waypost::cli {
namespace {

/// Returns the details of each attempt that recorded its command or its recipe, by its index.
std::map<std::size_t, Json> starts_of(const store::Experiment& experiment) {
  std::map<std::size_t, Json> starts;
  for (std::size_t attempt = 0; attempt < experiment.attempts().size(); ++attempt) {
    const Json details = store::Metadata(experiment.history(), attempt).details;
    if (details.contains("recipe") || details.contains(Json::json_pointer("/host/command")))
      starts[attempt] = details;
  }
  // The trainer records its recipe when it begins to train. Its other launches trained nothing.
  const auto has_recipe = [](const auto& start) { return start.second.contains("recipe"); };
  const auto trained = std::ranges::find_if(starts, has_recipe);
  if (trained != starts.end()) {
    const auto program_of = [](const Json& details) {
      return details.value(Json::json_pointer("/host/command/0"), Json());
    };
    const Json trainer = program_of(trained->second);
    std::erase_if(starts, [&](const auto& start) {
      return !has_recipe(start) && program_of(start.second) == trainer;
    });
  }
  return starts;
}

Json settings_in(const Json& details) {
  return details.contains("recipe") ? details.at("recipe") : details.at("host").at("command");
}

}  // namespace

RecordedLaunch::RecordedLaunch(const store::Experiment& experiment)
    : project(experiment.creation().creator.project),
      workspace(experiment.creation().creator.workspace),
      experiment_(&experiment) {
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
  Json start = field("launch", "wrapper");
  if (!start.is_object() || is_of_trainer()) {
    start = {{"command", field("host", "command")}};
    if (const Json launch = details.value("launch", Json()); launch.is_object())
      start.update(launch);
  }
  details["start"] = start;
  for (const auto& [index, other] : starts) {
    const bool is_earlier = attempts[index].role == Role::training &&
                            attempts[index].launch_order < attempts[chosen].launch_order;
    had_other_settings =
        had_other_settings || (is_earlier && settings_in(other) != settings_in(details));
  }
  const store::Metadata metadata(experiment.history(), chosen);
  for (const auto& [name, values] : metadata.parameters) params[name] = values.back().value;
  experiment.for_each_event(store::EventGroup::files, [&](const store::HistoryEvent& event) {
    // `logged_files` would not do here: it lists a file only under the first launch that logged it.
    if (event.attempt == chosen && event.kind == store::EventKind::file)
      files_.push_back(store::logged_file(experiment, event));
  });
}

Json RecordedLaunch::field(const char* topic, const char* entry) const {
  const auto found = details.find(topic);
  return found != details.end() && found->contains(entry) ? found->at(entry) : Json();
}

std::string RecordedLaunch::text(const char* topic, const char* entry) const {
  const Json value = field(topic, entry);
  return value.is_string() ? value.get<std::string>() : "";
}

std::vector<std::string> RecordedLaunch::arguments(const char* topic, const char* entry) const {
  std::vector<std::string> found;
  for (const Json& word : field(topic, entry))
    found.push_back(word.is_string() ? word.get<std::string>() : store::dump(word));
  return found;
}

const store::LoggedFile* RecordedLaunch::file(const std::string& label) const {
  const store::LoggedFile* last = nullptr;
  for (const store::LoggedFile& one : files_) last = one.label.name == label ? &one : last;
  return last;
}

bool RecordedLaunch::is_stored_as(const std::string& text, const store::LoggedFile& stored) const {
  if (store::content_hash(text) == stored.digest.hash) return true;
  const std::string kept = stored.path.empty()
                               ? experiment_->data_of(stored.event)
                               : store::read_file(stored.path, 64 * store::mebibyte);
  const std::string here = store::decode_text_file(text);
  const std::string there = store::decode_text_file(kept);
  if (here.size() != there.size()) return false;
  for (std::size_t at = 0; at < here.size(); ++at) {
    // A mask is a run of asterisks, which in YAML begins and ends with a quote. A single asterisk
    // is no mask, since it may be a multiplication.
    const std::string_view near =
        std::string_view(there).substr(at - std::min<std::size_t>(at, 2), 5);
    const bool is_masked =
        (there[at] == '*' || there[at] == '"') && near.find("**") != std::string_view::npos;
    if (here[at] != there[at] && !is_masked) return false;
  }
  return true;
}

bool RecordedLaunch::has_changed(const Path& path, const store::LoggedFile& stored) const {
  try {
    return !is_stored_as(store::read_file(path, 64 * store::mebibyte), stored);
  } catch (const Error&) {
    return true;
  }
}

std::map<Path, std::string> RecordedLaunch::changed_configs() const {
  std::map<Path, std::string> changed;
  const Json configs = details.value("configs", Json::object());
  for (const auto& config : configs.items()) {
    const auto stored = std::ranges::find_if(
        files_, [&](const store::LoggedFile& one) { return config.value() == one.digest.hash; });
    if (stored == files_.end() || !has_changed(config.key(), *stored)) continue;
    const bool is_last = file(stored->label.name)->digest == stored->digest;
    changed[config.key()] = is_last ? stored->label.name : "";
  }
  return changed;
}

}  // namespace waypost::cli
