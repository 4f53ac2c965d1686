#include "store/read/series_order.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

namespace waypost::store {
namespace {

auto chunk_has(std::uint8_t flag) {
  return [flag](const ChunkRef& chunk) { return (chunk.frame->schema.flags & flag) != 0; };
}

}  // namespace

std::string_view name_of(Ordering ordering) {
  constexpr std::array<std::string_view, 3> names{"step", "epoch", "point"};
  return names.at(static_cast<std::size_t>(ordering));
}

Ordering ordering_of(std::span<const ChunkRef> chunks) {
  if (std::ranges::any_of(chunks, chunk_has(has_step))) return Ordering::step;
  return std::ranges::all_of(chunks, chunk_has(has_epoch)) ? Ordering::epoch : Ordering::point;
}

bool all_have_steps(std::span<const ChunkRef> chunks) {
  return std::ranges::all_of(chunks, chunk_has(has_step));
}

const Point* OrderedPoints::AsLogged::next() {
  do {
    if (record.size() > 1) {
      record = record.subspan(1);
    } else if (record = cursor.next(); record.empty()) {
      return nullptr;
    }
  } while (record.front().is_hidden);
  const std::int64_t step_before = point.step;
  point = record.front();
  if (!point.has(has_step)) point.step = step_before;
  return &point;
}

OrderedPoints::OrderedPoints(SeriesCursor cursor)
    : ordering_(ordering_of(cursor.unread())), logged_{std::move(cursor)} {
  if (ordering_ == Ordering::point) return;
  const auto precedes = [this](const Point& left, const Point& right) {
    return ordering_ == Ordering::step ? left.step < right.step : left.epoch < right.epoch;
  };
  // A first pass over a copy of the cursor finds out whether the points need sorting at all.
  AsLogged trial = logged_;
  std::optional<Point> before;
  const Point* point = nullptr;
  while ((point = trial.next()) != nullptr && !(before && precedes(*point, *before)))
    before = *point;
  if (point == nullptr) return;
  while ((point = logged_.next()) != nullptr) sorted_.push_back(*point);
  std::ranges::stable_sort(sorted_, precedes);
}

const Point* OrderedPoints::next() {
  const Point* const found = count_ < sorted_.size() ? &sorted_[count_] : logged_.next();
  if (found == nullptr) return nullptr;
  point_ = *found;
  if (ordering_ != Ordering::step) point_.step = static_cast<std::int64_t>(count_);
  ++count_;
  return &point_;
}

void for_each_block_with_steps(Experiment& experiment, const SeriesKey& key, Times times,
                               SeriesCursor::Skip skip,
                               const std::function<void(const PointBlock&)>& use) {
  if (all_have_steps(experiment.history().series.at(key))) {
    experiment.cursor(key, std::move(skip)).for_each_block(times, use);
    return;
  }
  SeriesCursor cursor = experiment.cursor(key);
  if (ordering_of(cursor.unread()) == Ordering::point && cursor.is_in_sequence()) {
    std::vector<std::int64_t> numbers;
    std::int64_t count = 0;
    cursor.for_each_block(times, [&](PointBlock block) {
      numbers.resize(block.values.size());
      std::iota(numbers.begin(), numbers.end(), count);
      if (!block.is_hidden) count += std::ssize(numbers);
      block.steps = numbers;
      use(block);
    });
    return;
  }
  if (cursor.may_hide()) {
    SeriesCursor(cursor).for_each_block(times, [&](const PointBlock& block) {
      if (block.is_hidden) use(block);
    });
  }
  OrderedPoints points(std::move(cursor));
  while (const Point* const point = points.next()) emit_as_block(*point, use);
}

void SeriesStatistics::add(const PointBlock& block) {
  std::size_t top = 0;
  double lowest = std::numeric_limits<double>::quiet_NaN();
  double highest = lowest;
  for (std::size_t row = 0; row < block.values.size(); ++row) {
    if (block.steps[row] >= block.steps[top]) top = row;
    const double value = block.values[row];
    if (value < lowest || std::isnan(lowest)) lowest = value;
    if (value > highest || std::isnan(highest)) highest = value;
  }
  if (!block.has(is_text)) add_extremes(lowest, highest);
  const std::tuple place(block.steps[top], block.attempt, block.records[top]);
  if (last && place < std::tie(last_step, last_attempt, last_record)) return;
  std::tie(last_step, last_attempt, last_record) = place;
  last = block.values[top];
  is_last_text = block.has(is_text);
}

void SeriesStatistics::add_extremes(double lowest, double highest) {
  // `fmin` and `fmax` would let a signalling NaN through.
  if (!minimum || lowest < *minimum || std::isnan(*minimum)) minimum = lowest;
  if (!maximum || highest > *maximum || std::isnan(*maximum)) maximum = highest;
}

}  // namespace waypost::store
