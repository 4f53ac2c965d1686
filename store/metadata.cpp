#include "store/metadata.hpp"

#include <algorithm>
#include <tuple>

#include <waypost/error.hpp>

#include "store/limits.hpp"
#include "store/text.hpp"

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

}  // namespace

void add_detail(Json& detail, const Json& more) {
  if (detail.is_object() && more.is_object()) {
    detail.update(more);
  } else {
    detail = more;
  }
}

Metadata::Metadata(const History& history) {
  std::vector<const HistoryEvent*> events;
  events.reserve(history.events.size());
  for (const HistoryEvent& event : history.events) events.push_back(&event);
  std::ranges::stable_sort(events, {}, [&](const HistoryEvent* event) {
    const Attempt& attempt = history.attempts[event->attempt];
    return std::tuple(attempt.launch_order, -attempt.rank);
  });
  for (const HistoryEvent* event : events) {
    const Json& body = event->body;
    if (event->kind == "name") {
      name = body.at("name");
    } else if (event->kind == "tags") {
      for (const Json& tag : body.at("tags")) tags.insert(tag.get<std::string>());
    } else if (event->kind == "other") {
      others[body.at("name")] = body.at("value");
    } else if (event->kind == "detail") {
      add_detail(details[body.at("topic")], body.at("value"));
    } else if (event->kind == "html") {
      if (!html || body.at("replaces").get<bool>()) html.emplace();
      *html += body.at("html").get_ref<const std::string&>();
    } else if (event->kind == "params") {
      for (const Json& entry : body.at("values")) {
        parameters[entry.at("name")].push_back({entry.at("path"), entry.at("value"), event->attempt,
                                                event->time_ms,
                                                entry.value("extras", Json::object())});
      }
    }
  }
}

std::string describe_change(std::string_view parameter, const Json& from, const Json& to) {
  return concat("parameter ", parameter, " changed from ", dump(from), " to ", dump(to));
}

std::vector<Json> html_events(std::string_view html, bool replaces) {
  // JSON may take six bytes for one.
  std::vector<std::string_view> pieces = cut_text(html, record_bytes_max / 8);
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
