#include "store/read/metadata.hpp"

#include <algorithm>
#include <tuple>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/read/child_training.hpp"

namespace waypost::store {
namespace {

void flatten(const Json& map, std::vector<std::string>& path, const std::string& prefix,
             Json& flat) {
  for (const auto& [key, value] : map.items()) {
    const std::string name = prefix + key;
    check_name("parameter name", name);
    path.push_back(key);
    if (value.is_object() && !value.empty()) {
      flatten(value, path, name + ".", flat);
    } else {
      flat.push_back({{"name", name}, {"path", path}, {"value", value}});
    }
    path.pop_back();
  }
}

/// One launch's values, by name.
using Parameters = std::map<std::string, std::vector<ParameterValue>>;

void append(Parameters& all, const std::string& name, const std::vector<ParameterValue>& values) {
  std::ranges::copy(values, std::back_inserter(all[name]));
}

/// Returns a name that shows the path: `"opt.lr"` for that one key, and `opt.lr` for the key `lr`
/// in the map `opt`.
std::string quoted_name(const ParameterValue& value) {
  std::string name = value.extras.value("context", "");
  if (!name.empty()) name += '_';
  for (const std::string& key : value.path)
    name += key.find('.') == std::string::npos ? key + "." : concat("\"", key, "\".");
  name.pop_back();
  return name;
}

/// Renames the parameters that one launch logged by different paths under one dotted name. They are
/// renamed in all launches, so that their values still line up.
void quote_clashing_names(std::map<std::size_t, Parameters>& launches) {
  std::set<std::string> shared;
  for (const auto& [order, given] : launches) {
    for (const auto& [name, values] : given) {
      const auto differ = [](const ParameterValue& one, const ParameterValue& next) {
        return one.path != next.path;
      };
      if (std::ranges::adjacent_find(values, differ) != values.end()) shared.insert(name);
    }
  }
  for (auto& [order, given] : launches) {
    for (const std::string& name : shared) {
      const auto node = given.extract(name);
      if (node.empty()) continue;
      for (const ParameterValue& value : node.mapped()) given[quoted_name(value)].push_back(value);
    }
  }
}

/// Returns whether `given` has another value for a current parameter, apart from those that Comet's
/// SDK logs by itself.
bool changes_any(const Parameters& given, const Parameters& current) {
  return std::ranges::any_of(given, [&](const auto& entry) {
    const auto before = current.find(entry.first);
    const ParameterValue& value = entry.second.back();
    return before != current.end() && before->second.back().value != value.value &&
           value.extras.value("source", Json()) != "auto-logged";
  });
}

/// A launch that logs a nested map again gives all of it, so the keys that it lacks are gone.
void drop_replaced_keys(const Parameters& given, Metadata& metadata) {
  const auto top_of = [](const std::vector<ParameterValue>& values) {
    return std::pair(values.back().extras.value("context", Json()), values.back().path.at(0));
  };
  std::set<std::pair<Json, std::string>> tops;
  for (const auto& [name, values] : given) tops.insert(top_of(values));
  std::erase_if(metadata.parameters, [&](const auto& entry) {
    if (given.contains(entry.first) || !tops.contains(top_of(entry.second))) return false;
    append(metadata.unused_parameters, entry.first, entry.second);
    return true;
  });
}

/// Decides, launch by launch, which values made the results of the default view. Those go into
/// `metadata.parameters`, and the rest into `metadata.unused_parameters`.
void choose_parameters(std::map<std::size_t, Parameters> launches, const History& history,
                       Metadata& metadata) {
  quote_clashing_names(launches);
  const auto first_trained = std::ranges::find_if(history.attempts, [](const Attempt& attempt) {
    return attempt.role == Role::training && attempt.has_results && !attempt.is_superseded;
  });
  for (const auto& [order, given] : launches) {
    const Attempt& attempt = history.attempts[given.begin()->second.back().attempt];
    // A pull or an import brings only what the store lacked, and all of that counts.
    const bool is_own = attempt.start.source.empty();
    const bool is_training = is_own && attempt.role == Role::training && !attempt.only_scores;
    const bool follows_training =
        first_trained != history.attempts.end() && first_trained->launch_order < order;
    // An evaluator that logs no point is taken to correct a parameter. An evaluator that logs
    // points has settings of its own, such as its batch size, which may add to the training's
    // parameters but not replace them.
    const bool is_idle = is_training && follows_training && !attempt.has_results;
    const bool only_adds =
        is_own && !is_training && follows_training && (attempt.has_results || attempt.only_scores);
    const bool counts =
        !attempt.is_superseded && !(is_idle && changes_any(given, metadata.parameters));
    if (counts && is_training && !is_idle) drop_replaced_keys(given, metadata);
    for (const auto& [name, values] : given) {
      const auto before = metadata.parameters.find(name);
      const bool was_set_by_training =
          before != metadata.parameters.end() &&
          history.attempts[before->second.back().attempt].role == Role::training;
      append(counts && !(only_adds && was_set_by_training) ? metadata.parameters
                                                           : metadata.unused_parameters,
             name, values);
    }
  }
}

/// Applies one event to `metadata`. Parameters go into `launches` instead, under `launch`, because
/// whether they count depends on the other launches.
void fold_event(const HistoryEvent& event, std::size_t launch, Metadata& metadata,
                std::map<std::size_t, Parameters>& launches) {
  const Json& body = event.body();
  if (event.kind == EventKind::name) {
    metadata.name = metadata.logged_name = body.at("name");
  } else if (event.kind == EventKind::tags) {
    for (const Json& tag : body.at("tags")) metadata.tags.insert(tag.get<std::string>());
  } else if (event.kind == EventKind::other) {
    metadata.others[body.at("name")] = body.at("value");
  } else if (event.kind == EventKind::detail) {
    Json& detail = metadata.details[body.at("topic")];
    const Json& value = body.at("value");
    if (detail.is_object() && value.is_object()) {
      detail.update(value);
    } else {
      detail = value;
    }
  } else if (event.kind == EventKind::html) {
    if (!metadata.html || body.at("replaces").get<bool>()) metadata.html.emplace();
    *metadata.html += body.at("html").get_ref<const std::string&>();
  } else if (event.kind == EventKind::params) {
    for (const Json& entry : body.at("values")) {
      launches[launch][entry.at("name")].push_back({entry.at("path"), entry.at("value"),
                                                    event.attempt, event.time_ms,
                                                    entry.value("extras", Json::object())});
    }
  }
}

void apply_edit(const EditEvent& edit, Metadata& metadata) {
  if (edit.name) {
    metadata.name = edit.logged_name == metadata.logged_name ? *edit.name : metadata.logged_name;
  }
  if (edit.note) metadata.note = edit.note;
  if (edit.project) metadata.edited_project = edit.project;
  if (edit.is_archived) metadata.is_archived = edit.is_archived;
  for (const std::string& tag : edit.tags) {
    metadata.tags.insert(tag);
    if (metadata.removed_tags) metadata.removed_tags->erase(tag);
  }
  for (const std::string& tag : edit.removed_tags) {
    metadata.tags.erase(tag);
    (metadata.removed_tags ? *metadata.removed_tags : metadata.removed_tags.emplace()).insert(tag);
  }
}

}  // namespace

Metadata::Metadata(const History& history) {
  std::vector<const HistoryEvent*> events;
  events.reserve(history.events.size());
  for (const HistoryEvent& event : history.events) events.push_back(&event);
  // The last value wins, so within a launch the lowest rank comes last.
  std::ranges::stable_sort(events, {}, [&](const HistoryEvent* event) {
    const Attempt& attempt = history.attempts[event->attempt];
    return std::tuple(attempt.launch_order, -attempt.rank);
  });
  std::map<std::size_t, Parameters> launches;
  for (const HistoryEvent* event : events) {
    const Attempt& attempt = history.attempts[event->attempt];
    if (is_task_mark(history, *event)) continue;
    if (event->kind != EventKind::other || !attempt.is_superseded)
      fold_event(*event, attempt.launch_order, *this, launches);
  }
  choose_parameters(std::move(launches), history, *this);
  for (const EditEvent& edit : edits_of(history)) apply_edit(edit, *this);
}

Metadata::Metadata(const History& history, std::size_t attempt) {
  std::map<std::size_t, Parameters> launches;
  for (const HistoryEvent& event :
       std::ranges::equal_range(history.events, attempt, {}, &HistoryEvent::attempt)) {
    if (!is_task_mark(history, event)) fold_event(event, 0, *this, launches);
  }
  quote_clashing_names(launches);
  parameters = std::move(launches[0]);
}

std::string describe_change(std::string_view parameter, const Json& from, const Json& to) {
  return concat("parameter ", parameter, " changed from ", dump(from), " to ", dump(to));
}

std::vector<Json> html_events(std::string_view html, bool replaces) {
  // Escaping may turn one byte into six, and each piece must still fit into a record.
  std::vector<std::string_view> pieces = split_utf8(html, record_bytes_max / 8);
  if (pieces.empty()) pieces.emplace_back();
  std::vector<Json> bodies;
  bodies.reserve(pieces.size());
  for (const std::string_view piece : pieces) {
    bodies.push_back({{"html", piece}, {"replaces", replaces && bodies.empty()}});
  }
  return bodies;
}

Json params_event(const Json& map, const Json& extras) {
  if (!map.is_object()) {
    throw Error(ErrorKind::invalid, "parameters must be a map of names to values");
  }
  Json flat = Json::array();
  std::vector<std::string> path;
  const std::string context = extras.value("context", "");
  flatten(map, path, context.empty() ? "" : context + "_", flat);
  if (!extras.empty()) {
    for (Json& entry : flat) entry["extras"] = extras;
  }
  return {{"values", std::move(flat)}};
}

}  // namespace waypost::store
