#include "uploader/plan/pending_points.hpp"

#include <algorithm>
#include <bit>
#include <sstream>
#include <tuple>

#include "store/base/text.hpp"
#include "uploader/ledger/ledger_series_cursor.hpp"
#include "uploader/plan/thinning.hpp"

namespace waypost::uploader {
namespace {

using store::Point;

constexpr const char* foreign_overlap_item = "foreign overlap";

/// The points of one series that were delivered, and have since left the default view.
class ReplacedOnComet {
 public:
  explicit ReplacedOnComet(const store::Experiment& experiment) : experiment_(&experiment) {}

  void add(const Point& point) { places_[place_of(point)].has_twin[bits_of(point.value)] = false; }

  /// Takes a later point of the default view, and returns whether one of these equals it.
  bool match(const Point& point) {
    const auto earlier = places_.find(place_of(point));
    if (earlier == places_.end()) return false;
    earlier->second.has_successor = true;
    const auto twin = earlier->second.has_twin.find(bits_of(point.value));
    if (twin == earlier->second.has_twin.end()) return false;
    twin->second = true;
    return true;
  }

  void add_unmatched(Overlap& overlap) const {
    for (const auto& [place, replaced] : places_) {
      if (!replaced.has_successor && experiment_->state() == State::running) continue;
      for (const auto& [value, has_twin] : replaced.has_twin) {
        if (!has_twin) overlap.add(std::get<1>(place));
      }
    }
  }

 private:
  using Place = std::tuple<Role, std::int64_t, std::uint8_t, std::uint64_t>;
  struct Replaced {
    std::map<std::uint64_t, bool> has_twin;
    bool has_successor = false;
  };

  static std::uint64_t bits_of(double value) { return std::bit_cast<std::uint64_t>(value); }
  [[nodiscard]] Place place_of(const Point& point) const {
    return {experiment_->attempts()[point.attempt].role, point.step, point.flags,
            bits_of(point.epoch)};
  }

  const store::Experiment* experiment_;
  std::map<Place, Replaced> places_;
};

/// Returns whether the record needs no sending: it is hidden, acknowledged, or has a twin.
bool is_settled(const LedgerSeriesCursor& walk, ReplacedOnComet& replaced, PointSet& twins) {
  bool has_twin = false;
  for (const Point& point : walk.record()) {
    if (!point.is_hidden) {
      // Without a step, an equal value is another point and no twin.
      has_twin = point.is_ordered() && replaced.match(point) && walk.record().size() == 1;
    } else if (walk.is_acknowledged()) {
      replaced.add(point);
    }
  }
  if (walk.point().is_hidden || walk.is_acknowledged()) return true;
  if (has_twin) walk.add_to(twins);
  return has_twin;
}

void add_series(PendingPoints& backlog, store::Experiment& experiment, LedgerSeriesCursor walk,
                std::size_t points_kept, const std::optional<SampledRecords>& picks) {
  ReplacedOnComet replaced(experiment);
  store::RecordRanges late;
  std::uint64_t due = 0;
  std::uint64_t never_sent = 0;
  while (walk.next()) {
    const std::size_t points = walk.record().size();
    if (walk.point().is_hidden && !walk.is_acknowledged()) {
      never_sent += points;
      backlog.replaced_points += points;
    }
    if (is_settled(walk, replaced, backlog.twins)) continue;
    if (picks && !picks->contains({walk.point().attempt, walk.point().record})) {
      backlog.thinned_points += points;
      never_sent += points;
      continue;
    }
    due += points;
    if (walk.is_rejected()) continue;
    if (walk.position() - never_sent <= points_kept) {
      walk.add_to(backlog.early);
    } else {
      walk.add_to(late);
    }
  }
  if (!late.empty()) backlog.late[walk.series()] = std::move(late);
  if (due > 0) backlog.counts[walk.series()] = due;
  backlog.due_points += due;
  replaced.add_unmatched(backlog.overlap);
}

}  // namespace

void Overlap::add(std::int64_t step) { add({.points = 1, .step_min = step, .step_max = step}); }

void Overlap::add(const Overlap& other) {
  if (other.points == 0) return;
  step_min = points == 0 ? other.step_min : std::min(step_min, other.step_min);
  step_max = points == 0 ? other.step_max : std::max(step_max, other.step_max);
  points += other.points;
}

Overlap foreign_overlap(const LedgerState& ledger) {
  Overlap overlap;
  std::istringstream(ledger.item(foreign_overlap_item)) >> overlap.points >> overlap.step_min >>
      overlap.step_max;
  return overlap;
}

LedgerValues items_of_foreign_overlap(const Overlap& overlap) {
  return {{foreign_overlap_item,
           store::concat(overlap.points, " ", overlap.step_min, " ", overlap.step_max)}};
}

PendingPoints::PendingPoints(store::Experiment& experiment, const LedgerState& ledger,
                             std::size_t points_kept, bool thins) {
  for (const auto& [series, pieces] : experiment.history().series) {
    add_series(*this, experiment,
               {experiment, series, ledger, LedgerSeriesCursor::Acknowledged::may_be_skipped},
               points_kept, thins ? thin(experiment, series, points_kept) : std::nullopt);
  }
  // The other ledger's points may have come into this copy since, and so be counted already.
  const Overlap foreign = foreign_overlap(ledger);
  if (foreign.points > overlap.points) overlap = foreign;
}

}  // namespace waypost::uploader
