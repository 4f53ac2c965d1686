#include "uploader/destination/remote_series.hpp"

#include <algorithm>
#include <cmath>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/read_api.hpp"

namespace waypost::uploader {
namespace {

using store::Json;
using store::Point;
using Entry = RemoteSeries::Entry;

constexpr auto moment_of = [](const Entry& entry) { return std::pair(entry.step, entry.time_ms); };

std::optional<double> step_of(const Point& point) {
  return point.has(store::has_step) ? std::optional(static_cast<double>(point.step)) : std::nullopt;
}

std::optional<double> finite_field(const Json& entry, const char* name) {
  const std::optional<double> number = number_field(entry, name);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

bool has_value_of(const Entry& entry, const Point& point, const store::Experiment& experiment,
                  double tolerance) {
  if (point.has(store::is_text)) return entry.text == wire_text(experiment.text_of(point));
  if (!entry.value) return false;
  return *entry.value == point.value || (std::isnan(*entry.value) && std::isnan(point.value)) ||
         (std::isfinite(point.value) &&
          std::abs(*entry.value - point.value) <= tolerance * std::abs(point.value));
}

/// Allows for a server that keeps single precision.
constexpr double float_tolerance = 1e-7;

}  // namespace

void RemoteSeries::add(const RequestResult& answer, const std::string& context,
                       bool name_has_context) {
  const Json& list = field_of(answer.body, "metrics");
  if (!answer.is_accepted() || !list.is_array()) {
    // A metric that Comet has never seen may be "not found".
    was_read_ = was_read_ && answer.says_absent();
    return;
  }
  largest_reply_ = std::max(largest_reply_, list.size());
  for (const Json& entry : list) {
    const std::string theirs = text_field(entry, "runContext");
    if (theirs != context && !(theirs.empty() && name_has_context)) continue;
    entries_.push_back({.step = finite_field(entry, "step"),
                        .time_ms = time_field(entry, "timestamp", 0),
                        .epoch = finite_field(entry, "epoch"),
                        .value = number_field(entry, "metricValue"),
                        .text = text_field(entry, "metricValue")});
  }
  std::ranges::stable_sort(entries_, {}, moment_of);
}

bool RemoteSeries::take(std::span<const Point> record, const store::Experiment& experiment) {
  const Point& first = record.front();
  const auto candidates =
      std::ranges::equal_range(entries_, std::pair(step_of(first), first.time_ms), {}, moment_of);
  std::vector<Entry*> taken;
  for (const Point& point : record) {
    const auto find = [&](double tolerance) {
      return std::ranges::find_if(candidates, [&](const Entry& entry) {
        return entry.match == Entry::Match::none &&
               has_value_of(entry, point, experiment, tolerance);
      });
    };
    auto found = find(0);
    if (found == candidates.end()) found = find(float_tolerance);
    if (found == candidates.end()) {
      for (Entry* entry : taken) entry->match = Entry::Match::none;
      return false;
    }
    found->match = point.is_hidden ? Entry::Match::hidden : Entry::Match::visible;
    taken.push_back(&*found);
  }
  return true;
}

RemoteSeries::Conflict RemoteSeries::rival_of(const Point& point,
                                              const store::Experiment& experiment,
                                              bool is_foreign) const {
  if (!point.is_ordered()) return Conflict::none;
  const store::Attempt& attempt = experiment.attempts()[point.attempt];
  Conflict rival = Conflict::none;
  for (const Entry& entry : std::ranges::equal_range(entries_, step_of(point), {}, &Entry::step)) {
    const bool may_be_its_own =
        entry.time_ms >= attempt.start_ms && entry.time_ms <= attempt.last_seen_ms;
    const bool counts = entry.match == Entry::Match::none
                            ? !may_be_its_own
                            : entry.match == Entry::Match::hidden && !is_foreign;
    // Comet may keep an epoch without its fraction.
    const bool has_other_epoch = point.has(store::has_epoch) && entry.epoch &&
                                 std::trunc(*entry.epoch) != std::trunc(point.epoch);
    if (!counts || has_other_epoch) continue;
    if (has_value_of(entry, point, experiment, is_foreign ? 0 : float_tolerance))
      return Conflict::equal;
    rival = Conflict::different;
  }
  return rival;
}

std::uint64_t RemoteSeries::repeats() const {
  return static_cast<std::uint64_t>(std::ranges::count_if(entries_, [&](const Entry& entry) {
    return entry.match == Entry::Match::none &&
           std::ranges::any_of(std::ranges::equal_range(entries_, moment_of(entry), {}, moment_of),
                               [&](const Entry& other) {
                                 return other.match != Entry::Match::none &&
                                        other.text == entry.text;
                               });
  }));
}

Task<RemoteSeries> read_series(Client& client, const CometRequests& protocol,
                               store::SeriesKey series) {
  RemoteSeries shown;
  const std::string name = metric_name_of(series);
  HttpRequest request = protocol.read_metric(name);
  RequestResult answer = co_await read_back(client, protocol, request);
  shown.add(answer, series.context, false);
  if (!series.context.empty() && shown.entries().empty()) {
    request = protocol.read_metric(store::concat(series.context, "_", name));
    answer = co_await read_back(client, protocol, request);
    shown.add(answer, series.context, true);
  }
  co_return shown;
}

}  // namespace waypost::uploader
