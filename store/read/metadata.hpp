#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/read/history.hpp"

// Name, tags, parameters, others and details: how they are written as events, and read back.
namespace waypost::store {

/// One value that an attempt gave a parameter.
struct ParameterValue {
  /// The keys that lead to it. Its name is these, joined by dots.
  std::vector<std::string> path;
  Json value;
  std::size_t attempt = 0;
  std::int64_t time_ms = 0;
  /// Those of a parameter from Comet's SDK: `context`, `step` and `source`.
  Json extras = Json::object();
};

struct Metadata {
  explicit Metadata(const History& history);

  std::string name;
  std::set<std::string> tags;
  /// The parameters that made the results of the default view, by dotted name. Each has its values
  /// in order, and the last is the current one: that of the last launch, and within it of the
  /// lowest rank. Where a key with a dot gives the same name as a nested one, it is put in quotes.
  std::map<std::string, std::vector<ParameterValue>> parameters;
  /// The values that did not make those results: a superseded launch's, those of a launch that
  /// changed something and then trained nothing, and what a later version of a nested map lacks.
  std::map<std::string, std::vector<ParameterValue>> unused_parameters;
  std::map<std::string, Json> others;
  /// By topic, such as `host`, `git` or `graph`; docs/store-format.md lists them.
  std::map<std::string, Json> details;
  std::optional<std::string> html;
};

/// Maps add up key by key, and anything else replaces what was there.
void add_detail(Json& detail, const Json& more);

std::string describe_change(std::string_view parameter, const Json& from, const Json& to);

/// The bodies of as many `html` events as it takes.
std::vector<Json> html_events(std::string_view html, bool replaces);

/// The body of a `params` event, with nested maps flattened. Throws `invalid` for a bad name.
/// A `context` among the `extras` goes before each name, as on Comet.
Json params_event(const Json& map, const Json& extras = Json::object());

}  // namespace waypost::store
