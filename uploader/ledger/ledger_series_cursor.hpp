// Goes through one series record by record, together with what the ledger knows of each record.
// Planning, sending and reconciling all use it. The values that one logging call gave one name are
// one record, and are sent and acknowledged together.
#pragma once

#include <span>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// The experiment and the ledger must outlive the cursor.
class LedgerSeriesCursor {
 public:
  /// With `may_be_skipped`, a chunk that is fully acknowledged is not even decoded, which keeps a
  /// pass over a delivered series cheap. Acknowledged records in other chunks are still visited.
  enum class Acknowledged : std::uint8_t { visited, may_be_skipped };

  LedgerSeriesCursor(store::Experiment& experiment, store::SeriesKey series,
                     const LedgerState& ledger, Acknowledged acknowledged);

  /// Moves to the first record, and then to each next one. Returns false at the end.
  bool next();

  [[nodiscard]] const store::SeriesKey& series() const { return series_; }
  /// The record's points are valid until the next move.
  [[nodiscard]] std::span<const store::Point> record() const { return record_; }
  [[nodiscard]] const store::Point& point() const { return record_.front(); }
  [[nodiscard]] const store::Attempt& attempt() const {
    return experiment_->attempts()[point().attempt];
  }
  /// Returns how many points the series has up to and including this record.
  [[nodiscard]] std::uint64_t position() const { return cursor_.position(); }

  [[nodiscard]] bool is_acknowledged() const {
    return known_->acknowledged.contains(point().record);
  }
  [[nodiscard]] bool is_in_doubt() const { return known_->in_doubt.contains(point().record); }
  [[nodiscard]] bool is_rejected() const { return known_->rejected.contains(point().record); }

  /// Returns the range under which the ledger keeps this record. It reaches back over records that
  /// hold only other series, which keeps the ledger to one range for each series and attempt. It
  /// never spans missing or damaged records, which may yet arrive with points of this series.
  [[nodiscard]] store::Range range() const;
  void add_to(store::RecordRanges& records) const { records[attempt().id].add(range()); }
  void add_to(PointSet& points) const { add_to(points[series_]); }

 private:
  store::Experiment* experiment_;
  store::SeriesKey series_;
  const LedgerState* ledger_;
  store::SeriesCursor cursor_;
  std::span<const store::Point> record_;
  const LedgerState::Points* known_ = nullptr;
  std::uint32_t attempt_ = 0;
  std::uint64_t current_ = 0;
  std::uint64_t previous_ = 0;
};

}  // namespace waypost::uploader
