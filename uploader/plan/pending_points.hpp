#pragma once

#include <cstdint>
#include <map>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

// Which of an experiment's points Comet still lacks, going by the ledger.
namespace waypost::uploader {

/// Steps at which Comet has a point of another launch besides the one that counts. It cannot
/// delete a point.
struct Overlap {
  void add(std::int64_t step);
  void add(const Overlap& other);

  std::uint64_t points = 0;
  std::int64_t step_min = 0;
  std::int64_t step_max = 0;
};

/// The overlap with points that only another ledger has records of, and its item.
Overlap foreign_overlap(const LedgerState& ledger);
LedgerValues items_of_foreign_overlap(const Overlap& overlap);

struct PendingPoints {
  /// `points_kept` is where Comet begins to thin a series.
  PendingPoints(store::Experiment& experiment, const LedgerState& ledger, std::size_t points_kept,
                bool thins);

  /// The points of the default view that are not acknowledged. The early ones lie within what
  /// Comet keeps of their series, so a doubt about them can be settled until the late ones go.
  PointSet early;
  PointSet late;
  /// Of those two, and of the points that Comet has rejected.
  std::map<store::SeriesKey, std::uint64_t> counts;
  std::uint64_t due_points = 0;
  /// Hidden, and never sent.
  std::uint64_t replaced_points = 0;
  /// Left out by thinning.
  std::uint64_t thinned_points = 0;
  /// Points that equal one which was delivered and then replaced, so Comet has them already.
  PointSet twins;
  /// Without those that have a twin, or that a running launch may yet give one.
  Overlap overlap;
};

}  // namespace waypost::uploader
