#pragma once

#include <span>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

/// Goes through a series record by record, with what the ledger knows of each. The values that
/// one call gave one name are one record, and share their fate.
class LedgerSeriesCursor {
 public:
  enum class Acknowledged : std::uint8_t { visited, may_be_skipped };

  LedgerSeriesCursor(store::Experiment& experiment, store::SeriesKey series,
                     const LedgerState& ledger, Acknowledged acknowledged);

  /// Moves to the first record, and then on. False at the end.
  bool next();

  [[nodiscard]] const store::SeriesKey& series() const { return series_; }
  [[nodiscard]] std::span<const store::Point> record() const { return record_; }
  [[nodiscard]] const store::Point& point() const { return record_.front(); }
  [[nodiscard]] const store::Attempt& attempt() const {
    return experiment_->attempts()[point().attempt];
  }
  /// How many points the series has up to here.
  [[nodiscard]] std::uint64_t position() const { return cursor_.position(); }

  [[nodiscard]] bool is_acknowledged() const {
    return known_->acknowledged.contains(point().record);
  }
  [[nodiscard]] bool is_in_doubt() const { return known_->in_doubt.contains(point().record); }
  [[nodiscard]] bool is_rejected() const { return known_->rejected.contains(point().record); }

  /// The record's range reaches back over those that hold other series, which keeps the ledger to
  /// one range for each series and attempt. Where records are missing it cannot: they may yet come.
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
