// The stage of a pull that reads every metric from Comet, and adds the points that match none in
// the store.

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

using store::SeriesKey;

class PointPuller {
 public:
  PointPuller(const PullContext& pull, const Listing& summary) : pull_(&pull) {
    for (const auto& [name, entry] : summary) unread_.insert(name);
    if (pull.staging.existing() == nullptr) return;
    for (const auto& [series, chunks] : pull.staging.existing()->history().series) {
      ours_.emplace(std::pair(metric_name_of(series), series.context), series);
    }
  }

  /// Reads all metrics with one request, if the server can and the reply is not too long. That
  /// spares the hourly quota. `work` then reads whatever the reply lacked.
  Task<> read_together() {
    constexpr std::size_t metrics_min = 4;
    if (unread_.size() < metrics_min) co_return;
    const RequestResult result =
        co_await pull_->client.send_at_most_once(pull_->requests.read_all_metrics());
    if (result.is_accepted()) add_metrics(series_in(result.body));
  }

  Task<> work() {
    while (!unread_.empty()) {
      const std::string name = std::move(unread_.extract(unread_.begin()).value());
      if (!read_.insert(name).second) continue;
      const RequestResult result =
          co_await pull_->client.send_idempotent(pull_->requests.read_metric(name));
      if (!result.is_accepted() && !result.says_absent()) {
        throw Error(ErrorKind::io, concat("Comet would not give the metric ",
                                          store::in_quotes(name), " (", result.reason, ")"));
      }
      ShownSeries shown = series_in(result.body);
      // The summary may have put a context before a name that this read wants without it.
      const std::size_t underscore = name.find('_');
      if (shown.empty() && underscore < name.size() - 1)
        unread_.insert(name.substr(underscore + 1));
      add_metrics(std::move(shown));
    }
  }

 private:
  /// The reverse of `shown_name` and `metric_name_of`. Only Waypost puts a rank before a name.
  [[nodiscard]] SeriesKey series_named(const std::string& shown, const std::string& context) const {
    const std::string prefix = shown_name("", context);
    const std::string name =
        shown.starts_with(prefix) && shown != prefix ? shown.substr(prefix.size()) : shown;
    for (const std::string& candidate : {name, shown}) {
      if (const auto ours = ours_.find({candidate, context}); ours != ours_.end())
        return ours->second;
    }
    const std::size_t slash = name.find('/');
    if (pull_->staging.is_from_waypost() && name.starts_with("rank") && slash < name.size() - 1) {
      const int rank = store::parse_number<int>(name.substr(4, slash - 4)).value_or(0);
      const SeriesKey series{name.substr(slash + 1), context, rank};
      if (rank > 0 && rank <= store::rank_max && metric_name_of(series) == name) return series;
    }
    return {name, context};
  }

  void add_series(const SeriesKey& series, RemoteSeries& remote) const {
    if (store::Experiment* const existing = pull_->staging.existing()) {
      existing->for_each_point(
          series, [&](const store::Point& point) { remote.match({&point, 1}, *existing); });
    }
    std::vector<RemoteSeries::Entry> entries = remote.entries();
    std::ranges::stable_sort(entries, {}, &RemoteSeries::Entry::time_ms);
    for (const RemoteSeries::Entry& entry : entries) {
      if (entry.match != RemoteSeries::Entry::Match::none) continue;
      Position position{.epoch = entry.epoch, .context = series.context};
      if (entry.step && std::abs(*entry.step) < 0x1p63)
        position.step = static_cast<std::int64_t>(*entry.step);
      store::BulkWriter& writer = pull_->staging.writer(series.rank);
      if (entry.value) {
        writer.add_number(entry.time_ms, series.name, *entry.value, position);
      } else {
        writer.add_event(entry.time_ms, store::EventKind::text,
                         store::text_event(series.name, entry.text, position));
      }
      pull_->staging.extend_to(entry.time_ms);
      ++pull_->result.counts.points;
    }
  }

  void add_metrics(ShownSeries shown) {
    for (auto& [series, entries] : shown) {
      const auto& [name, context] = series;
      read_.insert(name);
      if (!added_.insert(series).second) continue;
      if (entries.size() >= pull_->requests.server().limits.points_kept) {
        pull_->result.remarks.push_back(
            concat("Comet shows ", store::pluralize(entries.size(), "point"), " of ",
                   store::in_quotes(name), ", and has thinned out any more"));
      }
      RemoteSeries remote(std::move(entries), false, comet_text);
      add_series(series_named(name, context), remote);
    }
  }

  const PullContext* pull_;
  /// The series that the store has already, by their name and context on Comet.
  std::map<std::pair<std::string, std::string>, SeriesKey> ours_;
  std::set<std::string> unread_;
  std::set<std::string> read_;
  /// Two reads may show one series, under the name with and without its context.
  std::set<ShownSeries::key_type> added_;
};

}  // namespace

Task<> pull_points(const PullContext& pull, const Listing& summary) {
  PointPuller puller(pull, summary);
  co_await puller.read_together();
  const Task<> readers = run_workers([&] { return puller.work(); });
  co_await readers;
}

}  // namespace waypost::uploader
