#include "uploader/ledger/ledger_series_cursor.hpp"

#include <algorithm>

namespace waypost::uploader {

LedgerSeriesCursor::LedgerSeriesCursor(store::Experiment& experiment, store::SeriesKey series,
                                       const LedgerState& ledger, Acknowledged acknowledged)
    : experiment_(&experiment),
      series_(std::move(series)),
      ledger_(&ledger),
      cursor_(experiment.cursor(
          series_, [&ledger, acknowledged, series = series_](const store::ChunkRef& chunk) {
            return acknowledged == Acknowledged::may_be_skipped &&
                   ledger.points(series, chunk.frame->attempt)
                       .acknowledged.contains(chunk.frame->record_range);
          })) {}

bool LedgerSeriesCursor::next() {
  record_ = cursor_.next();
  if (record_.empty()) return false;
  if (known_ == nullptr || attempt_ != point().attempt) {
    attempt_ = point().attempt;
    known_ = &ledger_->points(series_, attempt().id);
    current_ = 0;
  }
  previous_ = std::exchange(current_, point().record);
  return true;
}

store::Range LedgerSeriesCursor::range() const {
  if (!experiment_->problems().empty()) return {current_, current_};
  return {std::max(previous_ + 1, attempt().records.range_around(current_).first), current_};
}

}  // namespace waypost::uploader
