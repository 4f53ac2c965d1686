#include "tools/cli/description.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "store/checkpoints.hpp"
#include "store/logged_files.hpp"
#include "store/metadata.hpp"
#include "store/text.hpp"

namespace waypost::cli {
namespace {

using store::Json;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json number_or_word(double value) {
  return std::isfinite(value) ? Json(value) : Json(store::format_double(value));
}

Json describe_series(store::Experiment& experiment, const store::SeriesKey& key) {
  std::uint64_t count = 0;
  std::uint64_t hidden = 0;
  std::optional<store::Point> last;
  std::optional<double> minimum;
  std::optional<double> maximum;
  experiment.for_each_point(key, [&](const store::Point& point) {
    ++(point.is_hidden ? hidden : count);
    if (point.is_hidden) return;
    if (!last || point.step >= last->step) last = point;
    if (point.has(store::is_text)) return;
    minimum = std::fmin(minimum.value_or(point.value), point.value);
    maximum = std::fmax(maximum.value_or(point.value), point.value);
  });
  Json series{{"name", key.name},
              {"context", text_or_null(key.context)},
              {"rank", key.rank},
              {"count", count},
              {"hidden", hidden},
              {"last_step", nullptr},
              {"last", nullptr},
              {"min", minimum ? number_or_word(*minimum) : Json()},
              {"max", maximum ? number_or_word(*maximum) : Json()}};
  if (!last) return series;
  if (last->has(store::has_step)) series["last_step"] = last->step;
  series["last"] =
      last->has(store::is_text) ? Json(experiment.text_of(*last)) : number_or_word(last->value);
  return series;
}

Json describe_attempts(const store::Experiment& experiment) {
  Json attempts = Json::array();
  for (const store::Attempt& attempt : experiment.attempts()) {
    attempts.push_back({{"attempt", attempt.number},
                        {"id", attempt.id},
                        {"launch", attempt.launch_order + 1},
                        {"role", store::name_of(attempt.role)},
                        {"rank", attempt.rank},
                        {"state", store::name_of(attempt.state)},
                        {"error", text_or_null(attempt.error)},
                        {"host", attempt.start.host},
                        {"slurm_job", text_or_null(attempt.start.slurm_job)},
                        {"started", attempt.start_ms},
                        {"last_seen", attempt.last_seen_ms},
                        {"dropped_points", attempt.dropped_points},
                        {"params", Json::object()}});
  }
  const store::Metadata metadata(experiment.history());
  for (const auto& [name, values] : metadata.parameters) {
    for (const store::ParameterValue& given : values)
      attempts[given.attempt]["params"][name] = given.value;
  }
  return attempts;
}

/// Only those that `resume` may choose from.
Json describe_checkpoints(const store::Experiment& experiment) {
  Json checkpoints = Json::array();
  for (const store::StoredCheckpoint& checkpoint : store::list_checkpoints(experiment)) {
    if (!checkpoint.is_usable()) continue;
    const std::optional<double> score = checkpoint.first().score;
    checkpoints.push_back({{"step", checkpoint.step},
                           {"path", checkpoint.shards.front().path.native()},
                           {"shards", checkpoint.shards.size()},
                           {"bytes", checkpoint.bytes()},
                           {"score", score ? Json(*score) : Json()}});
  }
  return checkpoints;
}

}  // namespace

Json describe_briefly(const store::Experiment& experiment) {
  const store::Metadata metadata(experiment.history());
  return {{"key", experiment.key()},
          {"name", text_or_null(metadata.name)},
          {"project", text_or_null(experiment.origin().creator.project)},
          {"state", store::name_of(experiment.state())},
          {"tags", metadata.tags},
          {"created", experiment.origin().created_ms},
          {"last_seen", experiment.last_seen_ms()}};
}

Json describe_fully(store::Experiment& experiment) {
  const store::Metadata metadata(experiment.history());
  Json full = describe_briefly(experiment);
  full["workspace"] = text_or_null(experiment.origin().creator.workspace);
  full["error"] = text_or_null(experiment.history().verdict.error);
  full["others"] = metadata.others;
  full["details"] = metadata.details;
  if (metadata.html) full["details"]["html"] = *metadata.html;
  full["output_pieces"] =
      std::ranges::count(experiment.history().events, "output", &store::HistoryEvent::kind);
  full["params"] = Json::object();
  for (const auto& [name, values] : metadata.parameters) full["params"][name] = values.back().value;
  full["metrics"] = Json::array();
  for (const auto& [key, pieces] : experiment.history().series) {
    full["metrics"].push_back(describe_series(experiment, key));
  }
  full["attempts"] = describe_attempts(experiment);
  full["checkpoints"] = describe_checkpoints(experiment);
  full["files"] = Json::array();
  for (const store::LoggedFile& file : store::logged_files(experiment)) {
    full["files"].push_back({{"name", file.label.name},
                             {"type", text_or_null(file.label.type)},
                             {"model", text_or_null(file.label.model)},
                             {"uri", text_or_null(file.uri)},
                             {"bytes", file.digest.bytes},
                             {"hash", file.digest.hash},
                             {"step", file.label.step ? Json(*file.label.step) : Json()}});
  }
  full["forks"] = experiment.history().forks;
  full["problems"] = experiment.problems();
  return full;
}

std::string cell_of(const Json& value) {
  if (value.is_null()) return "-";
  return value.is_string() ? value.get<std::string>() : store::dump(value);
}

}  // namespace waypost::cli
