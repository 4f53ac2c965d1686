#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "store/experiment.hpp"
#include "uploader/ledger_state.hpp"

// Which of an experiment's points Comet still lacks, going by the ledger.
namespace waypost::uploader {

/// Points that were delivered and have since left the default view. Comet cannot delete them.
struct Overlap {
  std::uint64_t points = 0;
  std::int64_t step_min = 0;
  std::int64_t step_max = 0;
};

struct Backlog {
  Backlog(store::Experiment& experiment, const LedgerState& ledger);

  /// The points of the default view that are not acknowledged, series by series.
  std::vector<Slice> due;
  std::uint64_t due_points = 0;
  /// Points that equal one which was delivered and then replaced, so Comet has them already.
  std::vector<Slice> twins;
  /// Without those that have a twin, or that a running launch may yet give one.
  Overlap overlap;
};

/// Tells what the ledger knows of a series' points.
class SeriesLedger {
 public:
  SeriesLedger(const store::Experiment& experiment, const store::SeriesKey& series,
               const LedgerState& ledger);

  [[nodiscard]] bool is_acknowledged(std::size_t attempt, store::Range records) const;
  [[nodiscard]] bool is_acknowledged(const store::Point& point) const {
    return is_acknowledged(point.attempt, {point.record, point.record});
  }
  [[nodiscard]] bool is_in_doubt(const store::Point& point) const;

 private:
  /// By attempt. Null where nothing was ever sent.
  std::vector<const LedgerState::Points*> known_;
};

/// Adds `points[index]` to the last of `slices`, or to a new one. `points` is the whole series.
///
/// The range reaches back over the records that hold other series, which keeps the ledger to one
/// range for each series and attempt. Where records are missing it cannot: they may yet arrive.
void add_to_slices(std::vector<Slice>& slices, const store::Experiment& experiment,
                   const store::SeriesKey& series, std::span<const store::Point> points,
                   std::size_t index);

}  // namespace waypost::uploader
