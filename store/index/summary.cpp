#include "store/index/summary.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "store/read/metadata.hpp"

namespace waypost::query {
namespace {

using store::Json;
using store::text_or_null;
using store::value_or_null;

class MetricSummarizer {
 public:
  MetricSummarizer(store::Experiment& experiment, const store::NamedSeries& series)
      : experiment_(&experiment),
        summary_{.key = series.key,
                 .name = series.name,
                 .ordering = store::ordering_of(experiment.history().series.at(series.key))} {}

  MetricSummary run(ScanDepth depth) {
    store::SeriesCursor::Skip skip;
    if (depth == ScanDepth::chunks) {
      skip = [this, top = highest_safe_step()](const store::ChunkRef& piece) {
        return piece.frame->step_max < top && add_extremes_of(piece);
      };
    }
    store::for_each_block_with_steps(*experiment_, summary_.key, store::Times::left_out, skip,
                                     [this](const store::PointBlock& block) {
                                       (block.is_hidden ? summary_.hidden : summary_.count) +=
                                           block.values.size();
                                       if (!block.is_hidden) statistics_.add(block);
                                     });
    if (statistics_.last && summary_.ordering == store::Ordering::step)
      summary_.last_step = statistics_.last_step;
    if (statistics_.is_last_text) {
      summary_.last_text = experiment_->history().texts.at(*statistics_.last);
    } else {
      summary_.last = statistics_.last;
    }
    summary_.minimum = statistics_.minimum;
    summary_.maximum = statistics_.maximum;
    return summary_;
  }

 private:
  /// A step that the default view is sure to reach: nothing hides the last attempt's points.
  [[nodiscard]] std::int64_t highest_safe_step() const {
    const store::History& history = experiment_->history();
    const std::vector<store::ChunkRef>& pieces = history.series.at(summary_.key);
    std::int64_t top = std::numeric_limits<std::int64_t>::min();
    for (const store::ChunkRef& piece : pieces) {
      if (piece.attempt == pieces.back().attempt && history.set_aside[piece.attempt].empty())
        top = std::max(top, piece.frame->step_max);
    }
    return top;
  }

  bool add_extremes_of(const store::ChunkRef& piece) {
    if ((piece.frame->layout.flags & store::is_text) == 0) {
      const auto extremes =
          experiment_->segments().extremes(*piece.source, *piece.frame, piece.name_index);
      if (!extremes) return false;
      statistics_.add_extremes(extremes->minimum, extremes->maximum);
    }
    summary_.count += piece.frame->count;
    return true;
  }

  store::Experiment* experiment_;
  MetricSummary summary_;
  store::SeriesStatistics statistics_;
};

std::vector<AttemptSummary> summarize_attempts(const store::History& history) {
  std::vector<AttemptSummary> attempts;
  attempts.reserve(history.attempts.size());
  for (const store::Attempt& one : history.attempts) {
    attempts.push_back({.number = one.number,
                        .id = one.id,
                        .launch = one.launch_order + 1,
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
  for (const auto& [key, pieces] : history.series) {
    for (const store::ChunkRef& piece : pieces) {
      const store::Frame& frame = *piece.frame;
      if (!store::has_ordered_steps(frame)) continue;
      AttemptSummary& attempt = attempts[piece.attempt];
      attempt.first_step = std::min(attempt.first_step.value_or(frame.step_min), frame.step_min);
      attempt.last_step = std::max(attempt.last_step.value_or(frame.step_max), frame.step_max);
    }
  }
  return attempts;
}

Json number_or_null(const std::optional<double>& number) {
  return number ? store::number_or_word(*number) : Json();
}

Json json_of(const MetricSummary& metric) {
  const std::optional<store::Better> better = store::direction_of(metric.name);
  return {{"metric", metric.name},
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
          {"best",
           better ? number_or_null(better == store::Better::lower ? metric.minimum : metric.maximum)
                  : Json()}};
}

Json json_of(const AttemptSummary& attempt) {
  return {{"attempt", attempt.number},
          {"id", attempt.id},
          {"launch", attempt.launch},
          {"role", store::name_of(attempt.role)},
          {"rank", attempt.rank},
          {"state", store::name_of(attempt.state)},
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

Summary summarize(store::Experiment& experiment, ScanDepth depth, const Server& server) {
  const store::Metadata metadata(experiment.history());
  Summary summary{.key = experiment.key(),
                  .name = metadata.name,
                  .project = experiment.origin().creator.project,
                  .workspace = experiment.origin().creator.workspace,
                  .state = experiment.state(),
                  .error = experiment.history().status.error,
                  .tags = {metadata.tags.begin(), metadata.tags.end()},
                  .created_ms = experiment.origin().created_ms,
                  .last_seen_ms = experiment.last_seen_ms(),
                  .attempts = summarize_attempts(experiment.history())};
  for (const auto& [name, values] : metadata.parameters)
    summary.params.push_back({name, store::dump(values.back().value)});
  std::uint64_t points = 0;
  for (const store::NamedSeries& series : store::named_series(experiment.history())) {
    summary.metrics.push_back(MetricSummarizer(experiment, series).run(depth));
    points += summary.metrics.back().count;
  }
  summary.delivery = delivery_of(experiment, points, server);
  summary.problems = store::gaps_of(experiment);
  return summary;
}

Json last_value_of(const store::SeriesStatistics& statistics, const store::History& history) {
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
            {"state", store::name_of(summary.state)},
            {"error", text_or_null(summary.error)},
            {"tags", summary.tags},
            {"created", summary.created_ms},
            {"last_seen", summary.last_seen_ms},
            {"delivery", to_json(summary.delivery)},
            {"problems", summary.problems}};
  Json& params = json["params"] = Json::object();
  for (const Parameter& one : summary.params) params[one.name] = store::parse_stored_json(one.json);
  Json& metrics = json["metrics"] = Json::array();
  for (const MetricSummary& metric : summary.metrics) metrics.push_back(json_of(metric));
  Json& attempts = json["attempts"] = Json::array();
  for (const AttemptSummary& attempt : summary.attempts) attempts.push_back(json_of(attempt));
  return json;
}

}  // namespace waypost::query
