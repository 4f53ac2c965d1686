#include "uploader/sync/point_sender.hpp"

#include <algorithm>
#include <deque>
#include <optional>

#include "store/base/check.hpp"
#include "store/base/text.hpp"
#include "store/read/series_names.hpp"
#include "uploader/ledger/ledger_series_cursor.hpp"

namespace waypost::uploader {
namespace {

/// If more batches of one series are refused, the server minds the series and not single points.
constexpr std::uint64_t refused_batches_max = 20;

struct Batch {
  PointSet points;
  std::size_t count = 0;
  /// Not started until the batch is in doubt on disk. It is made earlier, so that the destination
  /// can encode the points, and a failure to do so leaves no doubt.
  std::optional<Task<RequestResult>> send;
};

struct BatchShape {
  std::size_t points_max = 0;
  bool mixes_series = true;
};

/// Cuts points into batches, with a few chunks in memory at a time.
class Batcher {
 public:
  /// Starts with the series at `rotation`. Under a rate limit that varies, so that no series is
  /// always left for later.
  Batcher(const SyncContext& sync, const PointSet& due, std::size_t rotation) : sync_(&sync) {
    for (const auto& series : due) waiting_.push_back(&series);
    if (due.empty()) return;
    std::ranges::rotate(waiting_,
                        waiting_.begin() + static_cast<std::ptrdiff_t>(rotation % due.size()));
  }

  [[nodiscard]] bool is_done() const { return waiting_.empty(); }
  /// The points that were passed over, because they are text and the server takes none.
  [[nodiscard]] const PointSet& texts() const { return texts_; }

  Batch next(BatchShape shape) {
    Batch batch;
    PointBatch values;
    while (!is_done() && fill(batch, values, shape.points_max)) {
      waiting_.pop_front();
      cursor_.reset();
      if (batch.count > 0 && !shape.mixes_series) break;
    }
    if (batch.count > 0)
      batch.send.emplace(sync_->destination.send_points(std::move(values), sync_->experiment));
    return batch;
  }

 private:
  /// Returns whether all that was left of the first waiting series fitted.
  bool fill(Batch& batch, PointBatch& values, std::size_t points_max) {
    const auto& [series, due] = *waiting_.front();
    if (!cursor_) {
      cursor_.emplace(sync_->experiment, series, sync_->state(),
                      LedgerSeriesCursor::Acknowledged::may_be_skipped);
      if (!cursor_->next()) return true;
    }
    store::RecordRanges* taken = nullptr;
    do {
      const auto of_attempt = due.find(cursor_->attempt().id);
      if (of_attempt == due.end() || !of_attempt->second.contains(cursor_->point().record) ||
          cursor_->is_acknowledged()) {
        continue;
      }
      const auto is_text = [](const store::Point& point) { return point.has(store::is_text); };
      if (!sync_->server.takes_text_points && std::ranges::any_of(cursor_->record(), is_text)) {
        cursor_->add_to(texts_);
        continue;
      }
      if (batch.count > 0 && batch.count + cursor_->record().size() > points_max) return false;
      if (taken == nullptr) {
        taken = &batch.points[series];
        values.emplace_back().first = sync_->filter.redact_name(series);
      }
      std::ranges::copy(cursor_->record(), std::back_inserter(values.back().second));
      batch.count += cursor_->record().size();
      cursor_->add_to(*taken);
    } while (cursor_->next());
    return true;
  }

  const SyncContext* sync_;
  std::deque<const PointSet::value_type*> waiting_;
  std::optional<LedgerSeriesCursor> cursor_;
  PointSet texts_;
};

/// What the server refused of one series.
struct Refusal {
  store::RecordRanges records;
  std::uint64_t batches = 0;
  /// The last refusal. Smaller batches help only if it blames the content.
  RequestResult result;
};

void reject_points(const SyncContext& sync, const store::SeriesKey& series,
                   const Refusal& refusal) {
  sync.ledger.record(DeliveryStatus::rejected, {{series, refusal.records}});
  const std::string name =
      series.rank == 0 ? series.name : store::with_rank(series.name, series.rank);
  sync.record_refusal(refusal_key(series), refusal.result,
                      concat(sync.server.name, " rejected points of ", store::in_quotes(name), " (",
                             refusal.result.reason, ")"));
}

/// One round over a set of points, with batches of one shape.
class Sender {
 public:
  Sender(const SyncContext& sync, const PointSet& due, BatchShape shape, RateLimiter& limiter)
      : sync_(&sync),
        shape_(shape),
        limiter_(&limiter),
        batcher_(sync, due, rotation_of(sync, limiter)) {}

  Task<> run() {
    const Task<> workers = run_workers([this] { return work(); });
    try {
      co_await workers;
    } catch (const UploadAborted&) {
      withdraw_intents();
      throw;
    }
    withdraw_intents();
    for (const auto& [series, records] : batcher_.texts()) {
      reject_points(
          *sync_, series,
          {.records = records,
           .result = {.has_reached_limit = true, .reason = "a metric there cannot be text"}});
    }
    if (!is_deferred_ && !batcher_.is_done()) sync_->defer(limiter_->wait(sync_->network().now()));
  }

  [[nodiscard]] bool is_done() const { return batcher_.is_done() && !is_deferred_; }
  [[nodiscard]] const std::map<store::SeriesKey, Refusal>& refusals() const { return refusals_; }

 private:
  static std::size_t rotation_of(const SyncContext& sync, const RateLimiter& limiter) {
    return limiter.is_limited() ? static_cast<std::size_t>(sync.network().now().count()) : 0;
  }

  void withdraw_intents() {
    for (const Batch& never_sent : intended_) {
      sync_->ledger.record(DeliveryStatus::unsent, never_sent.points);
      limiter_->refund(never_sent.count);
    }
  }

  Task<> work() {
    while (!is_deferred_) {
      sync_->client.throw_if_aborted();
      sync_->ledger.check_lease();
      if (intended_.empty()) record_intents();
      if (intended_.empty()) co_return;
      const Batch batch = std::move(intended_.front());
      intended_.pop_front();
      WAYPOST_CHECK(sync_->ledger.is_in_doubt_on_disk(batch.points));
      const Task<RequestResult>& send = *batch.send;
      const RequestResult result = co_await send;
      record_outcome(batch, result);
    }
  }

  /// Records the next few batches as in doubt. They share one sync, which is the slow part.
  void record_intents() {
    const Duration now = sync_->network().now();
    std::deque<Batch> batches;
    while (batches.size() < connections_max && limiter_->allowance(now) > 0) {
      Batch batch =
          batcher_.next({std::min<std::uint64_t>(shape_.points_max, limiter_->allowance(now)),
                         shape_.mixes_series});
      if (batch.count == 0) break;
      limiter_->spend(now, batch.count);
      sync_->ledger.record(DeliveryStatus::in_doubt, batch.points);
      batches.push_back(std::move(batch));
    }
    if (!batches.empty()) sync_->ledger.sync();
    intended_ = std::move(batches);
  }

  void record_outcome(const Batch& batch, const RequestResult& result) {
    if (result.outcome == RequestResult::Outcome::unknown) return;
    sync_->ledger.record(
        result.is_accepted() ? DeliveryStatus::acknowledged : DeliveryStatus::unsent, batch.points);
    if (result.is_accepted()) sync_->report_acknowledged({.points = batch.count});
    if (!result.is_accepted()) limiter_->refund(batch.count);
    is_deferred_ = sync_->defer_if_asked(result) || is_deferred_;
    if (result.outcome != RequestResult::Outcome::refused) return;
    for (const auto& [series, attempts] : batch.points) {
      Refusal& refusal = refusals_[series];
      for (const auto& [attempt, records] : attempts) refusal.records[attempt].add(records);
      ++refusal.batches;
      refusal.result = result;
    }
  }

  const SyncContext* sync_;
  BatchShape shape_;
  RateLimiter* limiter_;
  Batcher batcher_;
  std::deque<Batch> intended_;
  bool is_deferred_ = false;
  std::map<store::SeriesKey, Refusal> refusals_;
};

}  // namespace

Task<bool> send_points(const SyncContext& sync, PointSet due, RateLimiter& limiter) {
  for (BatchShape shape{sync.server.limits.batch_points}; !due.empty();) {
    Sender sender(sync, due, shape, limiter);
    co_await sender.run();
    if (!sender.is_done()) co_return false;
    PointSet to_split;
    for (const auto& [series, refusal] : sender.refusals()) {
      const bool can_narrow =
          shape.mixes_series || (shape.points_max > 1 && refusal.batches <= refused_batches_max);
      if (refusal.result.blames_content() && can_narrow) {
        to_split[series] = refusal.records;
      } else {
        reject_points(sync, series, refusal);
      }
    }
    due = std::move(to_split);
    // The next round keeps the series apart, and each later one has batches of a tenth the size.
    if (!std::exchange(shape.mixes_series, false)) shape.points_max = (shape.points_max + 9) / 10;
  }
  co_return true;
}

}  // namespace waypost::uploader
