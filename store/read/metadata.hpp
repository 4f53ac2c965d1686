// An experiment's name, tags, parameters, others, details and HTML. Each is logged as a series of
// events, and `Metadata` folds those into the current values. Every reader uses it, so the rules on
// which launch's parameters count are only in metadata.cpp. The functions at the end build the
// bodies of two of those events for the writers.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/read/history.hpp"

namespace waypost::store {

/// One value that an attempt gave a parameter.
struct ParameterValue {
  /// The keys that lead to the value in the logged map. The parameter's name joins them with dots.
  std::vector<std::string> path;
  Json value;
  /// An index into `History::attempts`.
  std::size_t attempt = 0;
  std::int64_t time_ms = 0;
  /// What Comet's SDK adds to a parameter: `context`, `step` and `source`.
  Json extras = Json::object();
};

/// The folded events. It holds copies, and may outlive the history. The constructors throw if an
/// event's body has the wrong form.
struct Metadata {
  /// Folds the events of all attempts.
  explicit Metadata(const History& history);
  /// Folds only the events of one attempt, which is an index into `History::attempts`. All that it
  /// logged counts, even if it was superseded, so `unused_parameters` is empty.
  Metadata(const History& history, std::size_t attempt);

  std::string name;
  /// The name that the run gave itself, whatever an edit has made of it.
  std::string logged_name;
  std::set<std::string> tags;
  // Only edits set these. Each is empty until one does, so that a server hears of no others.
  std::optional<std::set<std::string>> removed_tags;
  std::optional<std::string> note;
  std::optional<std::string> edited_project;
  std::optional<bool> is_archived;
  /// The parameters that made the results of the default view, by dotted name. Each has its values
  /// in order, and the last is the current one: that of the last launch, and within it of the
  /// lowest rank. Where a key with a dot gives the same name as a nested one, it is put in quotes.
  std::map<std::string, std::vector<ParameterValue>> parameters;
  /// The values that did not make those results: a superseded launch's, those of a launch that
  /// changed something and then trained nothing, and what a later version of a nested map lacks.
  std::map<std::string, std::vector<ParameterValue>> unused_parameters;
  /// The last value of each "other", without those of superseded attempts.
  std::map<std::string, Json> others;
  /// The details by topic, such as `host`, `git` or `graph`; docs/internals/store-format.md lists
  /// them. A map that is logged again is merged key by key, and any other value is replaced.
  std::map<std::string, Json> details;
  std::optional<std::string> html;
};

/// Returns the message "parameter NAME changed from A to B".
std::string describe_change(std::string_view parameter, const Json& from, const Json& to);

/// Returns the bodies of as many `html` events as the text needs. If `replaces` is set, the first
/// one discards the HTML that was logged before.
std::vector<Json> html_events(std::string_view html, bool replaces);

/// Returns the body of a `params` event, with nested maps flattened. A `context` among the `extras`
/// is put before each name, as on Comet. Throws `invalid` for a bad name, or if `map` is no map.
Json params_event(const Json& map, const Json& extras = Json::object());

}  // namespace waypost::store
