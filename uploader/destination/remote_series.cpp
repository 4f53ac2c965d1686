#include "uploader/destination/remote_series.hpp"

#include <algorithm>
#include <cmath>

namespace waypost::uploader {
namespace {

using store::Point;
using Entry = RemoteSeries::Entry;

constexpr auto moment_of = [](const Entry& entry) { return std::pair(entry.step, entry.time_ms); };

std::optional<double> step_of(const Point& point) {
  return point.has(store::has_step) ? std::optional(static_cast<double>(point.step)) : std::nullopt;
}

/// Allows for a server that keeps single precision.
constexpr double float_tolerance = 1e-7;

}  // namespace

RemoteSeries::RemoteSeries(std::vector<Entry> entries, bool is_whole, TextEncoder encode_text,
                           Storage storage)
    : entries_(std::move(entries)),
      is_whole_(is_whole),
      encode_text_(encode_text),
      storage_(std::move(storage)) {
  std::ranges::stable_sort(entries_, {}, moment_of);
}

Point RemoteSeries::as_stored(const Point& point, const store::Experiment& experiment) const {
  return storage_.convert ? storage_.convert(point, experiment) : point;
}

bool RemoteSeries::has_value_of(const Entry& entry, const Point& point,
                                const store::Experiment& experiment, double tolerance) const {
  if (point.has(store::is_text)) return entry.text == encode_text_(experiment.text_of(point));
  if (!entry.value) return false;
  return *entry.value == point.value || (std::isnan(*entry.value) && std::isnan(point.value)) ||
         (std::isfinite(point.value) &&
          std::abs(*entry.value - point.value) <= tolerance * std::abs(point.value));
}

bool RemoteSeries::match(std::span<const Point> record, const store::Experiment& experiment) {
  const Point first = as_stored(record.front(), experiment);
  const auto candidates =
      std::ranges::equal_range(entries_, std::pair(step_of(first), first.time_ms), {}, moment_of);
  std::vector<Entry*> taken;
  for (const Point& logged : record) {
    const Point point = as_stored(logged, experiment);
    const auto find = [&](double tolerance) {
      return std::ranges::find_if(candidates, [&](const Entry& entry) {
        return (entry.match == Entry::Match::none || storage_.merges_repeats) &&
               has_value_of(entry, point, experiment, tolerance);
      });
    };
    // An exact match comes first, so that a point does not use up its near neighbour's entry.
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

RemoteSeries::Conflict RemoteSeries::conflict_at(const Point& logged,
                                                 const store::Experiment& experiment,
                                                 Against against) const {
  if (!logged.is_ordered()) return Conflict::none;
  const Point point = as_stored(logged, experiment);
  const store::Attempt& attempt = experiment.attempts()[point.attempt];
  const bool only_peers = against == Against::peers;
  Conflict conflict = Conflict::none;
  for (const Entry& entry : std::ranges::equal_range(entries_, step_of(point), {}, &Entry::step)) {
    // An unmatched entry from within this attempt's time may be one that this copy lacks.
    const bool may_be_its_own =
        entry.time_ms >= attempt.start_ms && entry.time_ms <= attempt.last_seen_ms;
    const bool counts = entry.match == Entry::Match::none
                            ? !may_be_its_own
                            : entry.match == Entry::Match::hidden && !only_peers;
    // A server may keep an epoch without its fraction.
    const bool has_other_epoch = point.has(store::has_epoch) && entry.epoch &&
                                 std::trunc(*entry.epoch) != std::trunc(point.epoch);
    if (!counts || has_other_epoch) continue;
    if (has_value_of(entry, point, experiment, only_peers ? 0 : float_tolerance))
      return Conflict::equal;
    conflict = Conflict::different;
  }
  return conflict;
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

}  // namespace waypost::uploader
