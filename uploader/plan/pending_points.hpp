// Works out which of an experiment's points a server still lacks, going by the ledger. Only the
// default view is sent. A server cannot delete, so this also finds what a resumed run means for
// points that were sent before they were replaced.
#pragma once

#include <cstdint>
#include <map>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// The points that a server has of a replaced launch, beside the points that count.
struct Overlap {
  void add(std::int64_t step);

  std::uint64_t points = 0;
  std::int64_t step_min = 0;
  std::int64_t step_max = 0;
};

/// Reads and writes `ledger_key::peer_overlap`.
Overlap peer_overlap(const LedgerState& ledger);
LedgerValues values_of_peer_overlap(const Overlap& overlap);

struct PendingPoints {
  /// `points_kept` is where the server begins to thin a series. With `thins`, only the points that
  /// `thin` picks are due.
  PendingPoints(store::Experiment& experiment, const LedgerState& ledger, std::size_t points_kept,
                bool thins);

  /// The points of the default view that are neither acknowledged nor rejected. The verifiable ones
  /// lie within what the server keeps of their series. They are sent first, because a doubt about
  /// them can be settled only until the server thins the series.
  PointSet verifiable;
  PointSet past_thinning_limit;
  /// How many points are due, by series and in all. Rejected points count too, until they are
  /// refused for good.
  std::map<store::SeriesKey, std::uint64_t> counts;
  std::uint64_t due_points = 0;
  std::uint64_t refused_points = 0;
  /// How many points were replaced before they were sent, and so never will be.
  std::uint64_t replaced_points = 0;
  /// How many points `thins` leaves out.
  std::uint64_t thinned_points = 0;
  /// Points that equal one which was delivered and then replaced, so that the server has them
  /// already.
  PointSet duplicates;
  /// Leaves out replaced points that have a duplicate, or to which a running launch may yet give
  /// one.
  Overlap overlap;
};

}  // namespace waypost::uploader
