#include "store/series.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include <waypost/error.hpp>

#include "store/column_codec.hpp"
#include "store/large_buffer.hpp"

namespace waypost::store {
namespace {

std::size_t point_count(std::span<const Piece> pieces) {
  std::size_t count = 0;
  for (const Piece& piece : pieces) count += piece.frame->count;
  return count;
}

auto identity_of(const Point& point) {
  return std::tuple(point.attempt, point.record, point.repeat);
}

bool has_ordered_step(const Point& point) {
  return (point.flags & (has_step | steps_restart)) == has_step;
}

std::uint16_t repeat_of(const Piece& piece) {
  const auto names = std::span(piece.frame->layout.names);
  return static_cast<std::uint16_t>(
      std::ranges::count(names.first(piece.name_index), names[piece.name_index]));
}

}  // namespace

template <typename Number>
void SeriesReader::decode(const Piece& piece, std::size_t column, std::vector<Number>& into) {
  into.resize(piece.frame->count);
  const std::int64_t id = piece.frame->first_blob + static_cast<std::int64_t>(column);
  decode_column(catalog_->blob(*piece.source, id), into);
}

template <typename Read>
bool SeriesReader::tolerate(Read read) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::not_found) throw;
    if (std::ranges::count(*problems_, error.what()) == 0) problems_->emplace_back(error.what());
    return false;
  }
}

std::vector<Point> SeriesReader::points(std::span<const Piece> pieces) {
  std::vector<Point> points;
  reserve_large(points, point_count(pieces));
  std::vector<std::int64_t> records;
  std::vector<std::int64_t> times;
  std::vector<std::int64_t> steps;
  std::vector<double> epochs;
  std::vector<double> values;
  for (const Piece& piece : pieces) {
    const bool is_intact = tolerate([&] {
      decode(piece, Frame::records, records);
      decode(piece, Frame::times, times);
      decode(piece, Frame::steps, steps);
      decode(piece, Frame::epochs, epochs);
      decode(piece, Frame::first_values + piece.name_index, values);
    });
    if (!is_intact) continue;
    const std::uint16_t repeat = repeat_of(piece);
    const bool may_be_set_aside =
        has_ordered_steps(*piece.frame) && !history_->set_aside[piece.attempt].empty();
    for (std::size_t row = 0; row < piece.frame->count; ++row) {
      const auto record = static_cast<std::uint64_t>(records[row]);
      points.push_back(
          {record, times[row], steps[row], epochs[row], values[row],
           static_cast<std::uint32_t>(piece.attempt), repeat, piece.frame->layout.flags,
           may_be_set_aside && history_->is_set_aside(piece.attempt, record, steps[row])});
    }
  }
  if (!std::ranges::is_sorted(points, {}, identity_of)) std::ranges::sort(points, {}, identity_of);
  points.erase(std::ranges::unique(points, {}, identity_of).begin(), points.end());
  hide_replaced(points);
  return points;
}

void SeriesReader::hide_replaced(std::span<Point> points) const {
  const auto attempt_of = [&](const Point* point) -> const Attempt& {
    return history_->attempts[point->attempt];
  };
  // Where each launch's steps lie beyond the earlier ones', as after a rewind, nothing is replaced.
  std::array<std::optional<std::int64_t>, 2> step_max_before;
  std::array<std::optional<std::int64_t>, 2> step_max;
  std::size_t launch = 0;
  const bool launches_overlap = std::ranges::any_of(points, [&](const Point& point) {
    if (point.is_hidden || !has_ordered_step(point)) return false;
    const Attempt& attempt = attempt_of(&point);
    if (std::exchange(launch, attempt.launch_order) != attempt.launch_order)
      step_max_before = step_max;
    const auto role = static_cast<std::size_t>(attempt.role);
    step_max[role] = std::max(step_max[role].value_or(point.step), point.step);
    return step_max_before[role] >= point.step;
  });
  if (!launches_overlap) return;

  std::vector<Point*> by_place;
  for (Point& point : points) {
    if (!point.is_hidden && has_ordered_step(point)) by_place.push_back(&point);
  }
  const auto place_of = [&](const Point* point) {
    return std::tuple(attempt_of(point).role, point->step, point->flags, point->epoch);
  };
  std::ranges::stable_sort(by_place, {}, place_of);
  for (std::size_t index = by_place.size() - 1; index > 0; --index) {
    const Point* const later = by_place[index];
    Point* const earlier = by_place[index - 1];
    earlier->is_hidden =
        place_of(earlier) == place_of(later) &&
        (later->is_hidden || attempt_of(earlier).launch_order < attempt_of(later).launch_order);
  }
}

/// Whether the view is the frames one after the other: no repeats, and nothing hidden.
bool SeriesReader::is_plain(std::span<const Piece> pieces) const {
  const auto overlap = [](const Piece& left, const Piece& right) {
    return left.attempt != right.attempt ||
           left.frame->record_range.last >= right.frame->record_range.first;
  };
  return pieces.empty() || (history_->set_aside[pieces[0].attempt].empty() &&
                            std::ranges::adjacent_find(pieces, overlap) == pieces.end());
}

Curve SeriesReader::curve(std::span<const Piece> pieces) {
  Curve curve;
  reserve_large(curve.steps, point_count(pieces));
  reserve_large(curve.values, point_count(pieces));
  if (!is_plain(pieces)) {
    for (const Point& point : points(pieces)) {
      if (point.is_hidden || (point.flags & has_step) == 0) continue;
      curve.steps.push_back(point.step);
      curve.values.push_back(point.value);
    }
    return curve;
  }
  std::vector<std::int64_t> steps;
  std::vector<double> values;
  for (const Piece& piece : pieces) {
    if ((piece.frame->layout.flags & has_step) == 0) continue;
    tolerate([&] {
      decode(piece, Frame::steps, steps);
      decode(piece, Frame::first_values + piece.name_index, values);
      curve.steps.insert(curve.steps.end(), steps.begin(), steps.end());
      curve.values.insert(curve.values.end(), values.begin(), values.end());
    });
  }
  return curve;
}

}  // namespace waypost::store
