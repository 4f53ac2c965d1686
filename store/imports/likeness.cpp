#include "store/imports/likeness.hpp"

#include <array>
#include <bit>

#include "store/hash.hpp"
#include "store/imports/recognition.hpp"
#include "store/text.hpp"

namespace waypost::store::imports {
namespace {

class OpeningSink : public LogSink {
 public:
  void add_row(const Row& row) override {
    time_ms = row.time_ms;
    text +=
        concat(time_ms.value_or(0), " ", row.position.step.value_or(0), " ", row.position.context);
    for (const Metric& metric : row.metrics)
      text += concat(" ", metric.name, format_double(metric.value));
    throw Enough();
  }
  void add_params(const Json& map) override { text = content_hash(text + dump(map)); }

  std::string text;
  std::optional<std::int64_t> time_ms;
};

/// The sum of these does not depend on the order, which differs between a log and the store.
std::uint64_t mark_of_point(std::uint64_t record, std::string_view name, std::string_view context,
                            std::int64_t step, double value) {
  const std::array words{record, static_cast<std::uint64_t>(step),
                         std::bit_cast<std::uint64_t>(value)};
  return checksum({reinterpret_cast<const char*>(words.data()), sizeof words},
                  checksum(name, checksum(context)));
}

class SummingSink : public LogSink {
 public:
  SummingSink(const RangeSet& records, std::uint64_t limit) : records_(&records), limit_(limit) {}

  void add_row(const Row& row) override {
    advance();
    if (!records_->contains(last_record)) return;
    for (const Metric& metric : row.metrics) {
      sum += mark_of_point(last_record, metric.name, row.position.context,
                           row.position.step.value_or(0), metric.value);
    }
  }
  void add_params(const Json& /*map*/) override { advance(); }

  std::uint64_t sum = 0;
  std::uint64_t last_record = first_call_record - 1;

 private:
  void advance() {
    if (last_record >= limit_) throw Enough();
    ++last_record;
  }

  const RangeSet* records_;
  std::uint64_t limit_;
};

std::uint64_t sum_of_stored(Experiment& experiment, const Attempt& attempt, std::uint64_t limit) {
  const std::size_t index = experiment.history().attempt_index.at(attempt.id);
  const auto is_beside_it = [&](const Piece& piece) {
    return piece.attempt != index || piece.frame->record_range.first > limit;
  };
  std::uint64_t sum = 0;
  for (const auto& [key, pieces] : experiment.history().series) {
    SeriesCursor cursor = experiment.cursor(key, is_beside_it);
    for (auto record = cursor.next(); !record.empty(); record = cursor.next()) {
      for (const Point& point : record) {
        if (point.attempt != index || point.record > limit) continue;
        sum += mark_of_point(point.record, key.name, key.context, point.step, point.value);
      }
    }
  }
  return sum;
}

bool agree_up_to(std::uint64_t limit, const Log& log, Experiment& experiment,
                 const Attempt& attempt) {
  SummingSink sink(attempt.records, std::min(limit, attempt.records.last()));
  replay_until_enough(log, sink);
  return sink.sum == sum_of_stored(experiment, attempt, sink.last_record);
}

}  // namespace

Opening opening_of(const Log& log) {
  OpeningSink sink;
  Findings findings = replay_until_enough(log, sink);
  return {.hash = sink.text.empty() ? "" : content_hash(concat(name_of(log.format), sink.text)),
          .time_ms = sink.time_ms,
          .findings = std::move(findings)};
}

bool is_same_run(const Log& log, Experiment& experiment, const Attempt& attempt) {
  // Other runs nearly always part ways at once.
  return agree_up_to(first_call_record + 16, log, experiment, attempt) &&
         agree_up_to(attempt.records.last(), log, experiment, attempt);
}

}  // namespace waypost::store::imports
