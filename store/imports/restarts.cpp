#include "store/imports/restarts.hpp"

#include <algorithm>
#include <tuple>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::store::imports {
namespace {

class PartSink : public LogSink {
 public:
  PartSink(LogSink& sink, std::uint64_t first_row, std::uint64_t end_row)
      : sink_(&sink), first_row_(first_row), end_row_(end_row) {}

  void add_row(const Row& row) override {
    if (rows_++ >= first_row_) sink_->add_row(row);
    if (rows_ == end_row_) throw StopReplay();
  }
  void add_params(const Json& map) override {
    if (rows_ >= first_row_) sink_->add_params(map);
  }
  void purge_from(std::int64_t step) override {
    if (rows_ >= first_row_) sink_->purge_from(step);
  }

 private:
  LogSink* sink_;
  std::uint64_t first_row_;
  std::uint64_t end_row_;
  std::uint64_t rows_ = 0;
};

}  // namespace

void RestartFinder::add(const Row& row) {
  if (row.position.step) {
    const std::uint64_t context = checksum(row.position.context);
    for (const Metric& metric : row.metrics)
      add_point(row, metric.name, checksum(metric.name, context));
  }
  ++rows_;
}

void RestartFinder::add_point(const Row& row, std::string_view name, std::uint64_t id) {
  const std::int64_t step = *row.position.step;
  const auto [place, is_new] = series_.try_emplace(id, Series{.steps = {step, step}});
  Series& series = place->second;
  const bool has_missed_restart = !restarts_.empty() && restarts_.back().row > series.last_row;
  if (!is_new && step > series.steps.last) {
    // This series carries on, so the restarts since its last point were false.
    for (; !restarts_.empty() && restarts_.back().row > series.last_row; restarts_.pop_back())
      series_.at(restarts_.back().series).is_periodic = true;
  } else if (!is_new) {
    // After eight steps in order, the rows are not merely unsorted, and a lower step is a new
    // start.
    if (repetition_.empty() && series.steps.points >= 8)
      series.steps.first = std::min(series.steps.first, step);
    if (repetition_.empty()) {
      repetition_ = concat("the steps of ", in_quotes(name), " repeat from ", step,
                           ", and all its points are kept in their order");
    }
    const bool starts_again = step == series.steps.first && step < series.steps.last &&
                              row.outer_count <= series.outer_count;
    if (starts_again && !series.is_periodic && !has_missed_restart)
      restarts_.push_back({rows_, id});
  }
  series.steps.last = step;
  ++series.steps.points;
  series.last_row = rows_;
  series.outer_count = row.outer_count;
}

std::vector<std::uint64_t> RestartFinder::restarts() const {
  constexpr std::size_t trainings_max = 50;
  if (restarts_.size() >= trainings_max) return {};
  std::vector<std::uint64_t> rows(restarts_.size());
  std::ranges::transform(restarts_, rows.begin(), &Restart::row);
  return rows;
}

StepsBySeries RestartFinder::series() const {
  StepsBySeries all;
  for (const auto& [id, series] : series_) all.emplace(id, series.steps);
  return all;
}

Continuation::Continuation(const StepsBySeries& earlier, const StepsBySeries& later) {
  // The longest series that both files have stands for the training.
  std::tuple<std::uint64_t, std::uint64_t, std::uint64_t> longest;
  std::size_t shared = 0;
  std::uint64_t points_max = 0;
  for (const auto& [id, steps] : earlier) {
    points_max = std::max(points_max, steps.points);
    if (!later.contains(id)) continue;
    ++shared;
    longest = std::max(longest, std::tuple(steps.points, later.at(id).points, id));
  }
  if (shared == 0) return;
  const SeriesSteps& before = earlier.at(std::get<2>(longest));
  const SeriesSteps& after = later.at(std::get<2>(longest));
  // An evaluation has few points, and may repeat one of the training's beside its own.
  const bool is_evaluation =
      after.points == 1 && (shared < later.size() || before.points < points_max);
  if (is_evaluation) return;
  const bool overlaps = after.first <= before.last;
  // A training that logs every 50 steps begins at 50.
  const auto first = static_cast<double>(after.first);
  const bool is_first_interval = after.points > 1 && first * static_cast<double>(after.points) <=
                                                         static_cast<double>(after.last);
  is_restart = after.first <= before.first || (overlaps && is_first_interval);
  if (!is_restart && overlaps && before.points == points_max) repeats_from = after.first;
}

SourceLog part_of(const SourceLog& log, const std::string& prefix_hash, std::size_t number,
                  std::uint64_t first_row, std::uint64_t end_row) {
  // All parts share the first half of the prefix hash, by which their experiments are looked up.
  const std::size_t half = prefix_hash.size() / 2;
  std::string hash = number == 0 ? prefix_hash
                                 : prefix_hash.substr(0, half) +
                                       content_hash(concat(prefix_hash, number)).substr(half);
  return {log.file, log.format,
          [log, first_row, end_row](LogSink& sink) {
            PartSink part(sink, first_row, end_row);
            until_stopped([&] { log.replay(part); });
            return Diagnostics();
          },
          [hash = std::move(hash)] { return hash; }};
}

}  // namespace waypost::store::imports
