#include "uploader/sync/point_sender.hpp"

#include <algorithm>
#include <deque>
#include <optional>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/ledger/ledger_series_cursor.hpp"

namespace waypost::uploader {
namespace {

using store::concat;

/// With more of one series refused than this, it is the series that Comet minds.
constexpr std::uint64_t refused_batches_max = 20;

struct Batch {
  PointSet points;
  std::size_t count = 0;
  HttpRequest request;
};

struct BatchShape {
  std::size_t points_max = 0;
  bool mixes_series = true;
};

/// Cuts points into batches, with a few chunks in memory at a time.
class Batcher {
 public:
  /// Under a pace, the series take turns at being first, so that none is always left for later.
  Batcher(const SyncContext& pass, const PointSet& due, std::size_t turn) : pass_(&pass) {
    for (const auto& series : due) waiting_.push_back(&series);
    if (due.empty()) return;
    std::ranges::rotate(waiting_,
                        waiting_.begin() + static_cast<std::ptrdiff_t>(turn % due.size()));
  }

  [[nodiscard]] bool is_done() const { return waiting_.empty(); }

  Batch next(BatchShape shape) {
    Batch batch;
    values_.clear();
    while (!is_done() && fill(batch, shape.points_max)) {
      waiting_.pop_front();
      walk_.reset();
      if (batch.count > 0 && !shape.mixes_series) break;
    }
    if (batch.count > 0) batch.request = pass_->protocol.metrics(values_);
    return batch;
  }

 private:
  /// Returns whether all that was left of the first waiting series fitted.
  bool fill(Batch& batch, std::size_t points_max) {
    const auto& [series, due] = *waiting_.front();
    if (!walk_) {
      walk_.emplace(pass_->experiment, series, pass_->state(),
                    LedgerSeriesCursor::Acknowledged::may_be_skipped);
      if (!walk_->next()) return true;
    }
    const store::SeriesKey shown = pass_->filter.redact_name(series);
    const std::string opening =
        concat(R"({"metricName":)", store::dump(metric_name_of(shown)), R"(,"context":)",
               store::json_string_or_null(shown.context), ",");
    store::RecordRanges* taken = nullptr;
    do {
      const auto of_attempt = due.find(walk_->attempt().id);
      if (of_attempt == due.end() || !of_attempt->second.contains(walk_->point().record) ||
          walk_->is_acknowledged()) {
        continue;
      }
      if (batch.count > 0 && batch.count + walk_->record().size() > points_max) return false;
      for (const store::Point& point : walk_->record()) append(opening, point);
      batch.count += walk_->record().size();
      if (taken == nullptr) taken = &batch.points[series];
      walk_->add_to(*taken);
    } while (walk_->next());
    return true;
  }

  void append(const std::string& opening, const store::Point& point) {
    if (!values_.empty()) values_ += ',';
    values_ += opening;
    append_point_fields(values_, point, pass_->experiment);
    values_ += R"(,"timestamp":)";
    values_ += std::to_string(point.time_ms);
    values_ += '}';
  }

  const SyncContext* pass_;
  std::deque<const PointSet::value_type*> waiting_;
  std::optional<LedgerSeriesCursor> walk_;
  std::string values_;
};

/// What Comet refused of one series.
struct Refusal {
  store::RecordRanges records;
  std::uint64_t batches = 0;
  /// If not, as with a lack of access, smaller batches do not help.
  bool blames_content = false;
  std::string reason;
};

class Sender {
 public:
  Sender(const SyncContext& pass, const PointSet& due, BatchShape shape, RateLimiter& pace)
      : pass_(&pass), shape_(shape), pace_(&pace), batcher_(pass, due, turn_of(pass, pace)) {}

  Task<> run() {
    const Task<> workers = run_together(connections_max, [this] { return work(); });
    try {
      co_await workers;
    } catch (const UploadAborted&) {
      for (const Batch& never_left : announced_)
        pass_->ledger.record(DeliveryStatus::unsent, never_left.points);
      throw;
    }
  }

  [[nodiscard]] bool is_done() const { return batcher_.is_done(); }
  [[nodiscard]] const std::map<store::SeriesKey, Refusal>& refusals() const { return refusals_; }

 private:
  static std::size_t turn_of(const SyncContext& pass, const RateLimiter& pace) {
    return pace.is_limited() ? static_cast<std::size_t>(pass.network().now().count()) : 0;
  }

  Task<> work() {
    for (;;) {
      pass_->client.throw_if_halted();
      pass_->ledger.check_claim();
      if (announced_.empty()) announce_more();
      if (announced_.empty()) co_return;
      const Batch batch = std::move(announced_.front());
      announced_.pop_front();
      const RequestResult answer = co_await pass_->client.call_once(batch.request);
      note(batch, answer);
    }
  }

  /// Several intents share one sync.
  void announce_more() {
    const Duration now = pass_->network().now();
    std::deque<Batch> batches;
    while (batches.size() < connections_max && pace_->allowance(now) > 0) {
      Batch batch = batcher_.next(
          {std::min<std::uint64_t>(shape_.points_max, pace_->allowance(now)), shape_.mixes_series});
      if (batch.count == 0) break;
      pace_->spend(now, batch.count);
      pass_->ledger.record(DeliveryStatus::in_doubt, batch.points);
      batches.push_back(std::move(batch));
    }
    if (!batches.empty()) pass_->ledger.sync();
    announced_ = std::move(batches);
  }

  void note(const Batch& batch, const RequestResult& answer) {
    if (answer.outcome == RequestResult::Outcome::unknown) return;
    pass_->ledger.record(
        answer.is_accepted() ? DeliveryStatus::acknowledged : DeliveryStatus::unsent, batch.points);
    if (answer.is_accepted()) pass_->note_acknowledged({.points = batch.count});
    if (answer.outcome != RequestResult::Outcome::refused) return;
    pace_->refund(batch.count);
    for (const auto& [series, attempts] : batch.points) {
      Refusal& refusal = refusals_[series];
      for (const auto& [attempt, records] : attempts) refusal.records[attempt].add(records);
      ++refusal.batches;
      refusal.blames_content = answer.blames_content();
      refusal.reason = answer.reason;
    }
  }

  const SyncContext* pass_;
  BatchShape shape_;
  RateLimiter* pace_;
  Batcher batcher_;
  std::deque<Batch> announced_;
  std::map<store::SeriesKey, Refusal> refusals_;
};

}  // namespace

Task<bool> send_points(const SyncContext& pass, PointSet due, RateLimiter& pace) {
  for (BatchShape shape{pass.quotas().batch_points}; !due.empty();) {
    Sender sender(pass, due, shape, pace);
    co_await sender.run();
    if (!sender.is_done()) co_return false;
    PointSet to_split;
    for (const auto& [series, refusal] : sender.refusals()) {
      const bool can_narrow =
          shape.mixes_series || (shape.points_max > 1 && refusal.batches <= refused_batches_max);
      if (refusal.blames_content && can_narrow) {
        to_split[series] = refusal.records;
        continue;
      }
      pass.ledger.record(DeliveryStatus::rejected, {{series, refusal.records}});
      const std::string reason =
          concat("Comet rejected points of ", store::in_quotes(metric_name_of(series)), " (",
                 refusal.reason, ")");
      pass.note_refusal(rejected_points_id, reason);
    }
    due = std::move(to_split);
    if (!std::exchange(shape.mixes_series, false)) shape.points_max = (shape.points_max + 9) / 10;
  }
  co_return true;
}

}  // namespace waypost::uploader
