#include "uploader/point_sender.hpp"

#include <deque>
#include <optional>

#include "store/text.hpp"
#include "uploader/backlog.hpp"

namespace waypost::uploader {
namespace {

struct Batch {
  std::vector<Slice> slices;
  std::string values;
  std::size_t points = 0;
};

/// Cuts slices into batches, with one series in memory at a time.
class Batcher {
 public:
  Batcher(store::Experiment& experiment, std::span<const Slice> due)
      : experiment_(&experiment), due_(due) {}

  /// Has no points when none are left.
  Batch next() {
    Batch batch;
    while (!due_.empty() && fill(batch, due_.front())) {
      due_ = due_.subspan(1);
    }
    return batch;
  }

 private:
  /// Returns whether all that was left of the slice fitted. Slices come in the points' order.
  bool fill(Batch& batch, const Slice& slice) {
    if (loaded_ != slice.series) {
      points_ = experiment_->points(slice.series);
      loaded_ = slice.series;
      next_ = 0;
    }
    const std::size_t attempt = experiment_->history().attempt_index.at(slice.attempt);
    const PointEncoder encoder(slice.series);
    for (; next_ < points_.size() && points_[next_].attempt <= attempt; ++next_) {
      const store::Point& point = points_[next_];
      if (point.attempt != attempt || !slice.records.contains(point.record)) continue;
      if (point.repeat == 0 && batch.points > 0 &&
          batch.points + record_size() > batch_points_max) {
        return false;
      }
      encoder.append(batch.values, point);
      add_to_slices(batch.slices, *experiment_, slice.series, points_, next_);
      ++batch.points;
    }
    return true;
  }

  /// The values that one call gave one name stay together, since the ledger knows only records.
  [[nodiscard]] std::size_t record_size() const {
    std::size_t end = next_ + 1;
    while (end < points_.size() && points_[end].repeat > 0) ++end;
    return end - next_;
  }

  store::Experiment* experiment_;
  std::span<const Slice> due_;
  std::optional<store::SeriesKey> loaded_;
  std::vector<store::Point> points_;
  std::size_t next_ = 0;
};

class Sender {
 public:
  Sender(const Pass& pass, std::span<const Slice> due)
      : pass_(&pass), batcher_(pass.experiment, due) {}

  Task<> work() {
    for (;;) {
      pass_->client.throw_if_halted();
      pass_->ledger.check_claim();
      if (announced_.empty()) announce_more();
      if (announced_.empty()) co_return;
      const Batch batch = std::move(announced_.front());
      announced_.pop_front();
      const HttpRequest request = pass_->protocol.metrics(batch.values);
      const Answer answer = co_await pass_->client.call_once(request);
      note(batch, answer);
    }
  }

  /// Takes back the intents of batches that never left.
  void withdraw() {
    for (const Batch& batch : announced_) pass_->ledger.record(Fate::unsent, batch.slices);
  }

 private:
  /// Several intents share one sync.
  void announce_more() {
    std::deque<Batch> batches;
    while (batches.size() < connections_max) {
      Batch batch = batcher_.next();
      if (batch.points == 0) break;
      pass_->ledger.record(Fate::in_doubt, batch.slices);
      batches.push_back(std::move(batch));
    }
    pass_->ledger.sync();
    announced_ = std::move(batches);
  }

  void note(const Batch& batch, const Answer& answer) {
    if (answer.outcome == Answer::Outcome::unknown) return;
    pass_->ledger.record(answer.is_accepted() ? Fate::acknowledged : Fate::unsent, batch.slices);
    if (answer.is_accepted()) pass_->note_acknowledged({.points = batch.points});
    if (answer.outcome == Answer::Outcome::refused) {
      pass_->report.add_failure(store::concat("Comet refused a batch with points of ",
                                              store::in_quotes(batch.slices.front().series.name),
                                              " (", answer.reason, ")"));
    }
  }

  const Pass* pass_;
  Batcher batcher_;
  std::deque<Batch> announced_;
};

}  // namespace

Task<> send_points(const Pass& pass, std::span<const Slice> due) {
  Sender sender(pass, due);
  const Task<> workers = run_together(connections_max, [&sender] { return sender.work(); });
  try {
    co_await workers;
  } catch (const Halt&) {
    sender.withdraw();
    throw;
  }
}

}  // namespace waypost::uploader
