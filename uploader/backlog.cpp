#include "uploader/backlog.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

namespace waypost::uploader {
namespace {

using store::Point;

using Place = std::tuple<Role, std::int64_t, std::uint8_t, double>;
using ValueBits = std::uint64_t;

void note_overlap(Overlap& overlap, std::int64_t step) {
  if (overlap.points++ == 0) overlap.step_min = overlap.step_max = step;
  overlap.step_min = std::min(overlap.step_min, step);
  overlap.step_max = std::max(overlap.step_max, step);
}

/// The ledger knows records, so the values that one call gave one name share their fate.
bool shares_record(std::span<const Point> points, std::size_t index) {
  return points[index].repeat > 0 || (index + 1 < points.size() && points[index + 1].repeat > 0);
}

/// The points of one series that were delivered, and have since left the default view.
class ReplacedOnComet {
 public:
  ReplacedOnComet(const store::Experiment& experiment, std::span<const Point> points,
                  const SeriesLedger& ledger)
      : experiment_(&experiment) {
    for (const Point& point : points) {
      if (point.is_hidden && ledger.is_acknowledged(point)) {
        places_[place_of(point)].has_twin[std::bit_cast<ValueBits>(point.value)] = false;
      }
    }
  }

  /// Takes a point of the default view, and returns whether one of these equals it.
  bool match(const Point& point) {
    const auto earlier = places_.find(place_of(point));
    if (earlier == places_.end()) return false;
    earlier->second.has_successor = true;
    const auto twin = earlier->second.has_twin.find(std::bit_cast<ValueBits>(point.value));
    if (twin == earlier->second.has_twin.end()) return false;
    twin->second = true;
    return true;
  }

  void add_unmatched(Overlap& overlap) const {
    for (const auto& [place, replaced] : places_) {
      if (!replaced.has_successor && experiment_->state() == State::running) continue;
      for (const auto& [value, has_twin] : replaced.has_twin) {
        if (!has_twin) note_overlap(overlap, std::get<1>(place));
      }
    }
  }

 private:
  struct Replaced {
    std::map<ValueBits, bool> has_twin;
    bool has_successor = false;
  };

  [[nodiscard]] Place place_of(const Point& point) const {
    return {experiment_->attempts()[point.attempt].role, point.step, point.flags, point.epoch};
  }

  const store::Experiment* experiment_;
  std::map<Place, Replaced> places_;
};

void add_series(Backlog& backlog, store::Experiment& experiment, const store::SeriesKey& series,
                const SeriesLedger& ledger) {
  const std::vector<Point> points = experiment.points(series);
  ReplacedOnComet replaced(experiment, points, ledger);
  for (std::size_t index = 0; index < points.size(); ++index) {
    if (points[index].is_hidden) continue;
    const bool is_twin = replaced.match(points[index]) && !shares_record(points, index);
    if (ledger.is_acknowledged(points[index])) continue;
    add_to_slices(is_twin ? backlog.twins : backlog.due, experiment, series, points, index);
    backlog.due_points += is_twin ? 0 : 1;
  }
  replaced.add_unmatched(backlog.overlap);
}

}  // namespace

Backlog::Backlog(store::Experiment& experiment, const LedgerState& ledger) {
  for (const auto& [series, pieces] : experiment.history().series) {
    const SeriesLedger known(experiment, series, ledger);
    // Most series of most experiments need not be decoded.
    const std::size_t attempt = pieces.front().attempt;
    const bool is_delivered =
        experiment.history().set_aside[attempt].empty() &&
        std::ranges::all_of(pieces, [&](const store::Piece& piece) {
          return piece.attempt == attempt &&
                 known.is_acknowledged(piece.attempt, piece.frame->record_range);
        });
    if (!is_delivered) add_series(*this, experiment, series, known);
  }
}

SeriesLedger::SeriesLedger(const store::Experiment& experiment, const store::SeriesKey& series,
                           const LedgerState& ledger) {
  for (const store::Attempt& attempt : experiment.attempts()) {
    known_.push_back(ledger.points(series, attempt.id));
  }
}

bool SeriesLedger::is_acknowledged(std::size_t attempt, store::Range records) const {
  return known_[attempt] != nullptr && known_[attempt]->acknowledged.contains(records);
}

bool SeriesLedger::is_in_doubt(const Point& point) const {
  return known_[point.attempt] != nullptr && known_[point.attempt]->in_doubt.contains(point.record);
}

void add_to_slices(std::vector<Slice>& slices, const store::Experiment& experiment,
                   const store::SeriesKey& series, std::span<const Point> points,
                   std::size_t index) {
  const Point& point = points[index];
  const std::string& attempt = experiment.attempts()[point.attempt].id;
  if (slices.empty() || slices.back().attempt != attempt || slices.back().series != series) {
    slices.push_back({series, attempt, {}});
  }
  const bool follows = index > 0 && points[index - 1].attempt == point.attempt;
  const std::uint64_t after_last = follows ? points[index - 1].record + 1 : 1;
  const std::uint64_t first = experiment.problems().empty() ? after_last : point.record;
  slices.back().records.add({std::min(first, point.record), point.record});
}

}  // namespace waypost::uploader
