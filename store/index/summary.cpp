#include "store/index/summary.hpp"

#include <algorithm>
#include <limits>

#include "store/base/text.hpp"
#include "store/format/artifact_record.hpp"

namespace waypost::store {
namespace {

/// Returns a step that a series' default view is sure to reach. Nothing replaces the last attempt's
/// points, so its highest step is safe unless a rewind applies to it.
std::int64_t highest_safe_step(const History& history, const std::vector<ChunkRef>& chunks) {
  std::int64_t top = std::numeric_limits<std::int64_t>::min();
  for (const ChunkRef& chunk : chunks) {
    if (chunk.attempt == chunks.back().attempt && history.rewound_ranges[chunk.attempt].empty())
      top = std::max(top, chunk.frame->step_max);
  }
  return top;
}

MetricSummary summarize_metric(Experiment& experiment, const NamedSeries& series, ScanDepth depth) {
  const std::vector<ChunkRef>& chunks = experiment.history().series.at(series.key);
  MetricSummary metric{.key = series.key, .name = series.name, .ordering = ordering_of(chunks)};
  if (depth == ScanDepth::names) return metric;
  SeriesStatistics statistics;
  const std::int64_t safe_step = highest_safe_step(experiment.history(), chunks);
  // A chunk that ends below that step does not hold the last point, so its stored extremes and its
  // count are enough. The cursor offers to skip only chunks that have no hidden point.
  const SeriesCursor::Skip skip = [&](const ChunkRef& chunk) {
    if (chunk.frame->step_max >= safe_step) return false;
    if ((chunk.frame->schema.flags & is_text) == 0) {
      const auto chunk_stats =
          experiment.segments().chunk_stats(*chunk.source, *chunk.frame, chunk.name_index);
      if (!chunk_stats) return false;
      statistics.add_extremes(chunk_stats->minimum, chunk_stats->maximum);
    }
    metric.count += chunk.frame->count;
    return true;
  };
  const auto add = [&](const PointBlock& block) {
    (block.is_hidden ? metric.hidden : metric.count) += block.values.size();
    if (!block.is_hidden) statistics.add(block);
  };
  for_each_block_with_steps(experiment, series.key, Times::left_out,
                            depth == ScanDepth::chunks ? skip : nullptr, add);
  if (statistics.last && metric.ordering == Ordering::step) metric.last_step = statistics.last_step;
  if (statistics.is_last_text) {
    metric.last_text = experiment.history().texts.at(*statistics.last);
  } else {
    metric.last = statistics.last;
  }
  metric.minimum = statistics.minimum;
  metric.maximum = statistics.maximum;
  return metric;
}

std::vector<AttemptSummary> summarize_attempts(const History& history) {
  std::vector<AttemptSummary> attempts;
  attempts.reserve(history.attempts.size());
  // A launch that is not listed takes no number.
  std::uint64_t unlisted = 0;
  for (const Attempt& one : history.attempts) {
    unlisted += one.is_maintenance() ? 1U : 0U;
    attempts.push_back({.number = one.number,
                        .id = one.id,
                        .launch = one.launch_order + 1 - unlisted,
                        .role = one.role,
                        .rank = one.rank,
                        .state = one.state,
                        .error = one.error,
                        .host = one.start.host,
                        .slurm_job = one.start.slurm_job,
                        .source = one.start.source,
                        .started_ms = one.start_ms,
                        .last_seen_ms = one.last_seen_ms,
                        .dropped_points = one.dropped_points});
  }
  for (const auto& [key, chunks] : history.series) {
    for (const ChunkRef& chunk : chunks) {
      const Frame& frame = *chunk.frame;
      if (!has_ordered_steps(frame)) continue;
      AttemptSummary& attempt = attempts[chunk.attempt];
      attempt.first_step = std::min(attempt.first_step.value_or(frame.step_min), frame.step_min);
      attempt.last_step = std::max(attempt.last_step.value_or(frame.step_max), frame.step_max);
    }
  }
  std::erase_if(attempts,
                [](const AttemptSummary& one) { return one.source == maintenance_source; });
  return attempts;
}

/// Lists each version that the experiment made or used, once for each of the two.
Json artifacts_json(const Summary& summary) {
  Json listed = Json::array();
  std::set<Json> seen;
  for (const std::string& body : summary.artifacts) {
    const ArtifactRecord record = ArtifactRecord::decode(parse_stored_json(body));
    const Json one{{"name", record.name},
                   {"digest", record.digest},
                   {"type", record.type},
                   {"action", record.action == ArtifactRecord::Action::made ? "made" : "used"}};
    if (record.action != ArtifactRecord::Action::aliased && seen.insert(one).second)
      listed.push_back(one);
  }
  return listed;
}

std::vector<UserAlert> user_alerts_of(const History& history) {
  std::vector<UserAlert> alerts;
  for (const HistoryEvent& event : history.events) {
    if (event.kind != EventKind::alert) continue;
    AlertEvent alert = AlertEvent::decode(event.body());
    alerts.push_back({concat(event.stored->attempt, " ", event.number), std::move(alert.title),
                      std::move(alert.text), event.time_ms});
  }
  return alerts;
}

Json number_or_null(const std::optional<double>& number) {
  return number ? number_or_word(*number) : Json();
}

Json to_json_object(const MetricSummary& metric) {
  const std::optional<Better> better = direction_of(metric.name);
  return {
      {"metric", metric.name},
      {"name", metric.key.name},
      {"context", text_or_null(metric.key.context)},
      {"rank", metric.key.rank},
      {"ordered_by", name_of(metric.ordering)},
      {"count", metric.count},
      {"hidden", metric.hidden},
      {"last_step", value_or_null(metric.last_step)},
      {"last", metric.last_text ? Json(*metric.last_text) : number_or_null(metric.last)},
      {"min", number_or_null(metric.minimum)},
      {"max", number_or_null(metric.maximum)},
      {"best", better ? number_or_null(better == Better::lower ? metric.minimum : metric.maximum)
                      : Json()}};
}

Json to_json_object(const AttemptSummary& attempt) {
  return {{"attempt", attempt.number},
          {"id", attempt.id},
          {"launch", attempt.launch},
          {"role", name_of(attempt.role)},
          {"rank", attempt.rank},
          {"state", name_of(attempt.state)},
          {"error", text_or_null(attempt.error)},
          {"host", attempt.host},
          {"slurm_job", text_or_null(attempt.slurm_job)},
          {"source", text_or_null(attempt.source)},
          {"started", attempt.started_ms},
          {"last_seen", attempt.last_seen_ms},
          {"first_step", value_or_null(attempt.first_step)},
          {"last_step", value_or_null(attempt.last_step)},
          {"dropped_points", attempt.dropped_points}};
}

}  // namespace

Summary summarize(Experiment& experiment, const Metadata& metadata, ScanDepth depth) {
  Summary summary{.folder = experiment.folder(),
                  .key = experiment.key(),
                  .name = metadata.name,
                  .project = experiment.creation().creator.project,
                  .workspace = experiment.creation().creator.workspace,
                  .state = experiment.state(),
                  .error = experiment.history().status.error,
                  .health = health_of(experiment),
                  .alerts = user_alerts_of(experiment.history()),
                  .tags = {metadata.tags.begin(), metadata.tags.end()},
                  .note = metadata.note.value_or(""),
                  .is_archived = metadata.is_archived.value_or(false),
                  .created_ms = experiment.creation().created_ms,
                  .last_seen_ms = experiment.last_seen_ms(),
                  .attempts = summarize_attempts(experiment.history())};
  for (const auto& [name, values] : metadata.parameters)
    summary.params.push_back({name, dump(values.back().value)});
  for (const NamedSeries& series : named_series(experiment.history()))
    summary.metrics.push_back(summarize_metric(experiment, series, depth));
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind == EventKind::artifact) summary.artifacts.push_back(dump(event.body()));
  }
  summary.problems = gaps_of(experiment);
  return summary;
}

Json last_value_of(const SeriesStatistics& statistics, const History& history) {
  return statistics.is_last_text ? Json(history.texts.at(*statistics.last))
                                 : number_or_null(statistics.last);
}

std::string job_number(const std::string& slurm_job) {
  return slurm_job.substr(slurm_job.rfind('/') + 1);
}

Json to_json(const Summary& summary) {
  Json json{{"key", summary.key},
            {"name", text_or_null(summary.name)},
            {"project", text_or_null(summary.project)},
            {"workspace", text_or_null(summary.workspace)},
            {"state", name_of(summary.state)},
            {"error", text_or_null(summary.error)},
            {"health", name_of(summary.health.kind)},
            {"health_reason", text_or_null(summary.health.reason)},
            {"tags", summary.tags},
            {"note", text_or_null(summary.note)},
            {"archived", summary.is_archived},
            {"created", summary.created_ms},
            {"last_seen", summary.last_seen_ms},
            {"problems", summary.problems}};
  Json& alerts = json["alerts"] = Json::array();
  for (const UserAlert& one : summary.alerts)
    alerts.push_back({{"title", one.title}, {"text", one.text}, {"time", one.time_ms}});
  json["artifacts"] = artifacts_json(summary);
  Json& params = json["params"] = Json::object();
  for (const Parameter& one : summary.params) params[one.name] = parse_stored_json(one.json);
  Json& metrics = json["metrics"] = Json::array();
  for (const MetricSummary& metric : summary.metrics) metrics.push_back(to_json_object(metric));
  Json& attempts = json["attempts"] = Json::array();
  for (const AttemptSummary& attempt : summary.attempts)
    attempts.push_back(to_json_object(attempt));
  return json;
}

}  // namespace waypost::store
