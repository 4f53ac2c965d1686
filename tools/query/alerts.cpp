#include "tools/query/alerts.hpp"

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "tools/query/ls_columns.hpp"

namespace waypost::query {
namespace {

/// Returns the id of the first attempt of the last launch that trained, or else of the last launch.
/// The same trouble in a later launch is a new alert.
std::string last_launch_of(const store::Summary& summary) {
  const store::AttemptSummary* last = nullptr;
  const auto order_of = [](const store::AttemptSummary& one) {
    return std::pair(one.role == Role::training, one.launch);
  };
  for (const store::AttemptSummary& attempt : summary.attempts) {
    if (last == nullptr || order_of(attempt) > order_of(*last)) last = &attempt;
  }
  return last == nullptr ? "" : last->id;
}

}  // namespace

std::vector<Alert> alerts_of(const store::Summary& summary) {
  std::vector<Alert> alerts;
  const auto add = [&](const std::string& occasion, std::string_view kind, std::string title,
                       std::string text, std::int64_t time_ms) {
    alerts.push_back({store::content_hash(concat(summary.key, " ", kind, " ", occasion)),
                      std::string(kind), std::move(title), std::move(text), time_ms});
  };
  for (const store::UserAlert& own : summary.alerts)
    add(own.record, "user", own.title, own.text, own.time_ms);
  const std::string launch = last_launch_of(summary);
  if (const store::Health& health = summary.health; health.kind != store::Health::Kind::ok) {
    add(concat(launch, " ", health.since_ms), name_of(health.kind), health.reason, "",
        summary.last_seen_ms);
  }
  if (summary.state == State::failed || summary.state == State::dead ||
      summary.state == State::unknown) {
    const std::string without_error = summary.state == State::dead
                                          ? "it stopped without recording an end"
                                          : "it recorded no error";
    add(launch, store::name_of(summary.state),
        summary.error.empty() ? without_error : store::last_line_of(summary.error), summary.error,
        summary.last_seen_ms);
  }
  return alerts;
}

Json to_json(const Alert& alert, const store::Summary& summary) {
  Json json{{"id", alert.id},
            {"kind", alert.kind},
            {"title", alert.title},
            {"text", alert.text},
            {"time", alert.time_ms}};
  const Json columns = builtin_columns_json(summary);
  for (const char* name : {"key", "name", "project", "state", "health", "step", "job", "host"})
    json[name] = columns.at(name);
  return json;
}

}  // namespace waypost::query
