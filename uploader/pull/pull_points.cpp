#include <algorithm>
#include <cmath>
#include <set>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/read/text_points.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/destination/remote_series.hpp"
#include "uploader/pull/pull_stages.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::SeriesKey;

class PointPuller {
 public:
  PointPuller(const PullContext& pull, const Listing& summary) : pull_(&pull) {
    for (const auto& [name, entry] : summary) unread_.insert(name);
    if (pull.launch.resident() == nullptr) return;
    for (const auto& [series, pieces] : pull.launch.resident()->history().series) {
      ours_.emplace(std::pair(metric_name_of(series), series.context), series);
    }
  }

  Task<> work() {
    while (!unread_.empty()) {
      const std::string name = std::move(unread_.extract(unread_.begin()).value());
      if (!read_.insert(name).second) continue;
      const HttpRequest request = pull_->protocol.read_metric(name);
      const RequestResult answer = co_await pull_->client.call(request);
      if (!answer.is_accepted() && !answer.says_absent()) {
        throw Error(ErrorKind::io, concat("Comet would not give the metric ",
                                          store::in_quotes(name), " (", answer.reason, ")"));
      }
      add_metric(name, answer);
    }
  }

 private:
  [[nodiscard]] SeriesKey series_named(const std::string& name, const std::string& context) const {
    if (const auto ours = ours_.find({name, context}); ours != ours_.end()) return ours->second;
    const std::size_t slash = name.find('/');
    if (pull_->launch.is_from_waypost() && name.starts_with("rank") && slash < name.size() - 1) {
      const int rank = store::parse_number<int>(name.substr(4, slash - 4)).value_or(0);
      const SeriesKey series{name.substr(slash + 1), context, rank};
      if (rank > 0 && rank <= store::rank_max && metric_name_of(series) == name) return series;
    }
    return {name, context};
  }

  void add_series(const SeriesKey& series, RemoteSeries& shown) const {
    if (store::Experiment* const resident = pull_->launch.resident()) {
      resident->for_each_point(
          series, [&](const store::Point& point) { shown.take({&point, 1}, *resident); });
    }
    std::vector<RemoteSeries::Entry> entries = shown.entries();
    std::ranges::stable_sort(entries, {}, &RemoteSeries::Entry::time_ms);
    for (const RemoteSeries::Entry& entry : entries) {
      if (entry.match != RemoteSeries::Entry::Match::none) continue;
      Position position{.epoch = entry.epoch, .context = series.context};
      if (entry.step && std::abs(*entry.step) < 0x1p63)
        position.step = static_cast<std::int64_t>(*entry.step);
      store::BulkWriter& recorder = pull_->launch.recorder(series.rank);
      if (entry.value) {
        recorder.add_number(entry.time_ms, series.name, *entry.value, position);
      } else {
        recorder.add_event(entry.time_ms, store::EventKind::text,
                           store::text_event(series.name, entry.text, position));
      }
      pull_->launch.note_time(entry.time_ms);
      ++pull_->result.amount.points;
    }
  }

  void add_metric(const std::string& name, const RequestResult& answer) {
    const store::Json& entries = field_of(answer.body, "metrics");
    // The summary may have put a context before the name.
    const std::size_t underscore = name.find('_');
    if (entries.empty() && underscore < name.size() - 1)
      unread_.insert(name.substr(underscore + 1));
    if (entries.size() >= pull_->client.destination().quotas.points_kept) {
      pull_->result.remarks.push_back(
          concat("Comet shows ", store::pluralize(entries.size(), "point"), " of ",
                 store::in_quotes(name), ", and has thinned out any more"));
    }
    std::set<std::string> contexts;
    for (const store::Json& entry : entries) contexts.insert(text_field(entry, "runContext"));
    for (const std::string& context : contexts) {
      RemoteSeries shown;
      shown.add(answer, context, false);
      add_series(series_named(name, context), shown);
    }
  }

  const PullContext* pull_;
  /// By name and context on Comet.
  std::map<std::pair<std::string, std::string>, SeriesKey> ours_;
  std::set<std::string> unread_;
  std::set<std::string> read_;
};

}  // namespace

Task<> pull_points(const PullContext& pull, const Listing& summary) {
  PointPuller puller(pull, summary);
  const Task<> readers = run_together(connections_max, [&] { return puller.work(); });
  co_await readers;
}

}  // namespace waypost::uploader
