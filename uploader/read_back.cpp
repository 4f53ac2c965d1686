#include "uploader/read_back.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "store/text.hpp"
#include "uploader/backlog.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;
using store::Json;
using store::Point;
using store::SeriesKey;

/// Comet gives some numbers as text.
std::optional<double> number_in(const Json& entry, const char* field) {
  const Json value = entry.value(field, Json());
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return store::parse_number<double>(value.get<std::string>());
  return std::nullopt;
}

/// Allows for a server that keeps single precision.
bool is_same_value(double ours, double theirs) {
  if (!std::isfinite(ours) || !std::isfinite(theirs)) {
    return ours == theirs || (std::isnan(ours) && std::isnan(theirs));
  }
  return std::abs(ours - theirs) <= 1e-7 * std::abs(ours);
}

/// What Comet shows of one series.
class ShownPoints {
 public:
  void add(const Answer& answer, const std::string& context, bool name_has_context) {
    const Json none;
    const Json& entries =
        answer.is_accepted() && answer.body.contains("metrics") ? answer.body.at("metrics") : none;
    // A metric that Comet has never seen may be "not found".
    const bool is_absent = answer.status == 400 || answer.status == 404;
    if (entries.is_array() ? entries.size() >= points_kept_a_series : !is_absent) is_whole_ = false;
    for (const Json& entry : entries) {
      if (!entry.is_object()) continue;
      const Json theirs = entry.value("runContext", Json());
      const bool is_our_context =
          theirs.is_string() ? theirs == context : context.empty() || name_has_context;
      const std::optional<double> value = number_in(entry, "metricValue");
      if (is_our_context && value) {
        values_.emplace(Moment(number_in(entry, "timestamp").value_or(0), number_in(entry, "step")),
                        *value);
      }
    }
  }

  /// Each shown point vouches for one of ours.
  bool take(const Point& point) {
    Moment moment(static_cast<double>(point.time_ms), std::nullopt);
    if ((point.flags & store::has_step) != 0) moment.second = static_cast<double>(point.step);
    const auto [first, end] = values_.equal_range(moment);
    auto found =
        std::find_if(first, end, [&](const auto& shown) { return shown.second == point.value; });
    if (found == end) {
      found = std::find_if(
          first, end, [&](const auto& shown) { return is_same_value(point.value, shown.second); });
    }
    if (found == end) return false;
    values_.erase(found);
    return true;
  }

  [[nodiscard]] bool is_empty() const { return values_.empty(); }
  /// Whether a point that is not shown is, for now, not there.
  [[nodiscard]] bool is_whole() const { return is_whole_; }

 private:
  /// Time and step.
  using Moment = std::pair<double, std::optional<double>>;

  std::multimap<Moment, double> values_;
  bool is_whole_ = true;
};

Task<ShownPoints> read_series(const Pass& pass, const SeriesKey& series) {
  ShownPoints shown;
  const std::string name = metric_name_of(series);
  HttpRequest request = pass.protocol.read_metric(name);
  Answer answer = co_await pass.client.call(request);
  shown.add(answer, series.context, false);
  if (!series.context.empty() && shown.is_empty()) {
    request = pass.protocol.read_metric(store::concat(series.context, "_", name));
    answer = co_await pass.client.call(request);
    shown.add(answer, series.context, true);
  }
  co_return shown;
}

enum class Sought : std::uint8_t { in_doubt, unacknowledged };

struct Missing {
  std::uint64_t points = 0;
  /// Those whose absence proves nothing, because Comet thins the series or would not show it.
  std::uint64_t unverifiable = 0;
};

/// Acknowledges the sought points of the series that Comet shows.
void match(const Pass& pass, const SeriesKey& series, Sought sought, ShownPoints& shown,
           Missing& missing) {
  const std::vector<Point> points = pass.experiment.points(series);
  const SeriesLedger known(pass.experiment, series, pass.ledger.state());
  for (const Point& point : points) {
    if (known.is_acknowledged(point)) shown.take(point);
  }
  std::vector<Slice> found;
  Amount amount;
  for (std::size_t first = 0, end = 0; first < points.size(); first = end) {
    // The values of one record count as found only together.
    for (end = first + 1; end < points.size() && points[end].repeat > 0;) ++end;
    const Point& point = points[first];
    if (known.is_acknowledged(point) || (sought == Sought::in_doubt && !known.is_in_doubt(point)))
      continue;
    const auto record = std::span(points).subspan(first, end - first);
    const std::size_t visible = point.is_hidden ? 0 : record.size();
    if (std::ranges::all_of(record, [&](const Point& one) { return shown.take(one); })) {
      add_to_slices(found, pass.experiment, series, points, first);
      if (sought == Sought::in_doubt) amount.points += visible;
    } else {
      missing.points += visible;
      missing.unverifiable += shown.is_whole() ? 0 : visible;
    }
  }
  pass.ledger.record(Fate::acknowledged, found);
  pass.note_acknowledged(amount);
}

Task<> look_for_each(const Pass& pass, std::set<SeriesKey>& wanted, Sought sought,
                     Missing& missing) {
  while (!wanted.empty()) {
    const SeriesKey series = std::move(wanted.extract(wanted.begin()).value());
    ShownPoints shown = co_await read_series(pass, series);
    match(pass, series, sought, shown, missing);
  }
}

Task<Missing> look_for(const Pass& pass, std::span<const Slice> slices, Sought sought) {
  std::set<SeriesKey> wanted;
  for (const Slice& slice : slices) wanted.insert(slice.series);
  Missing missing;
  const Task<> workers =
      run_together(connections_max, [&] { return look_for_each(pass, wanted, sought, missing); });
  co_await workers;
  co_return missing;
}

/// Looks again and again, until nothing is missing or the time is up.
Task<Missing> keep_looking(const Pass& pass, Sought sought, Duration patience) {
  Network& network = pass.client.network();
  const Duration deadline = network.now() + patience;
  for (Duration pause = 250ms;; pause *= 2) {
    const LedgerState& state = pass.ledger.state();
    const std::vector<Slice> slices =
        sought == Sought::in_doubt ? state.doubts() : Backlog(pass.experiment, state).due;
    const bool is_last_look = network.now() >= deadline;
    const Missing missing = co_await look_for(pass, slices, sought);
    const bool is_settled =
        sought == Sought::in_doubt ? state.doubts().empty() : missing.points == 0;
    if (is_settled || is_last_look) co_return missing;
    co_await Pause(network, std::min(pause, deadline - network.now()));
  }
}

constexpr const char* repeats_item = "possible repeats";

/// In the ledger, because nobody reads the report of an uploader whose run was killed.
void count_repeats(Ledger& ledger, std::uint64_t more) {
  if (more > 0)
    ledger.record({{repeats_item, std::to_string(possible_repeats(ledger.state()) + more)}});
}

}  // namespace

Task<> settle_doubts(const Pass& pass, Duration patience) {
  const Missing missing = co_await keep_looking(pass, Sought::in_doubt, patience);
  count_repeats(pass.ledger, missing.points);
  pass.ledger.record(Fate::unsent, pass.ledger.state().doubts());
}

Task<> find_delivered_points(const Pass& pass, Duration patience) {
  const Missing missing = co_await keep_looking(pass, Sought::unacknowledged, patience);
  count_repeats(pass.ledger, missing.unverifiable);
}

std::uint64_t possible_repeats(const LedgerState& ledger) {
  return store::parse_number<std::uint64_t>(ledger.item(repeats_item)).value_or(0);
}

}  // namespace waypost::uploader
