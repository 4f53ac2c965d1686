#include "uploader/plan/pending_points.hpp"

#include <algorithm>
#include <bit>
#include <sstream>
#include <tuple>

#include "store/base/text.hpp"
#include "uploader/ledger/ledger_series_cursor.hpp"
#include "uploader/plan/refusals.hpp"
#include "uploader/plan/thinning.hpp"

namespace waypost::uploader {
namespace {

using store::Point;

/// The points of one series that were delivered, and have since left the default view.
class ReplacedOnServer {
 public:
  explicit ReplacedOnServer(const store::Experiment& experiment) : experiment_(&experiment) {}

  void add(const Point& point) {
    places_[place_of(point)].has_duplicate[bits_of(point.value)] = false;
  }

  /// Takes a later point of the default view, and returns whether one of these equals it.
  bool match(const Point& point) {
    const auto earlier = places_.find(place_of(point));
    if (earlier == places_.end()) return false;
    earlier->second.has_successor = true;
    const auto duplicate = earlier->second.has_duplicate.find(bits_of(point.value));
    if (duplicate == earlier->second.has_duplicate.end()) return false;
    duplicate->second = true;
    return true;
  }

  void add_unmatched(Overlap& overlap) const {
    for (const auto& [place, replaced] : places_) {
      if (!replaced.has_successor && experiment_->state() == State::running) continue;
      for (const auto& [value, has_duplicate] : replaced.has_duplicate) {
        if (!has_duplicate) overlap.add(std::get<1>(place));
      }
    }
  }

 private:
  using Place = std::tuple<Role, std::int64_t, std::uint8_t, std::uint64_t>;
  struct Replaced {
    std::map<std::uint64_t, bool> has_duplicate;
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

/// Returns whether the record needs no sending: it is hidden, acknowledged, or a duplicate.
bool is_settled(const LedgerSeriesCursor& cursor, ReplacedOnServer& replaced,
                PointSet& duplicates) {
  bool has_duplicate = false;
  for (const Point& point : cursor.record()) {
    if (!point.is_hidden) {
      // Without a step, an equal value is another point and no duplicate.
      has_duplicate = point.is_ordered() && replaced.match(point) && cursor.record().size() == 1;
    } else if (cursor.is_acknowledged()) {
      replaced.add(point);
    }
  }
  if (cursor.point().is_hidden || cursor.is_acknowledged()) return true;
  if (has_duplicate) cursor.add_to(duplicates);
  return has_duplicate;
}

void add_series(PendingPoints& pending, store::Experiment& experiment, LedgerSeriesCursor cursor,
                std::size_t points_kept, const std::optional<SampledRecords>& sampled,
                bool is_rejection_final) {
  ReplacedOnServer replaced(experiment);
  store::RecordRanges past_thinning_limit;
  std::uint64_t due = 0;
  std::uint64_t never_sent = 0;
  while (cursor.next()) {
    const std::size_t points = cursor.record().size();
    if (cursor.point().is_hidden && !cursor.is_acknowledged()) {
      never_sent += points;
      pending.replaced_points += points;
    }
    if (is_settled(cursor, replaced, pending.duplicates)) continue;
    if (sampled && !sampled->contains({cursor.point().attempt, cursor.point().record})) {
      pending.thinned_points += points;
      never_sent += points;
      continue;
    }
    (is_rejection_final && cursor.is_rejected() ? pending.refused_points : due) += points;
    if (cursor.is_rejected()) continue;
    if (cursor.position() - never_sent <= points_kept) {
      cursor.add_to(pending.verifiable);
    } else {
      cursor.add_to(past_thinning_limit);
    }
  }
  if (!past_thinning_limit.empty())
    pending.past_thinning_limit[cursor.series()] = std::move(past_thinning_limit);
  if (due > 0) pending.counts[cursor.series()] = due;
  pending.due_points += due;
  replaced.add_unmatched(pending.overlap);
}

}  // namespace

void Overlap::add(std::int64_t step) {
  step_min = points == 0 ? step : std::min(step_min, step);
  step_max = points == 0 ? step : std::max(step_max, step);
  ++points;
}

Overlap peer_overlap(const LedgerState& ledger) {
  Overlap overlap;
  std::istringstream(ledger.value(ledger_key::peer_overlap)) >> overlap.points >>
      overlap.step_min >> overlap.step_max;
  return overlap;
}

LedgerValues values_of_peer_overlap(const Overlap& overlap) {
  return {{ledger_key::peer_overlap,
           concat(overlap.points, " ", overlap.step_min, " ", overlap.step_max)}};
}

PendingPoints::PendingPoints(store::Experiment& experiment, const LedgerState& ledger,
                             std::size_t points_kept, bool thins) {
  for (const auto& [series, chunks] : experiment.history().series) {
    add_series(*this, experiment,
               {experiment, series, ledger, LedgerSeriesCursor::Acknowledged::may_be_skipped},
               points_kept, thins ? thin(experiment, series, points_kept) : std::nullopt,
               is_refused(refusal_key(series), ledger));
  }
  // The other ledger's points may have come into this copy since, and so be counted already.
  const Overlap of_peers = peer_overlap(ledger);
  if (of_peers.points > overlap.points) overlap = of_peers;
}

}  // namespace waypost::uploader
