#include "store/read/series.hpp"

#include <algorithm>
#include <tuple>

#include <waypost/error.hpp>

#include "store/base/large_buffer.hpp"
#include "store/read/series_order.hpp"

namespace waypost::store {
namespace {

constexpr auto point_identity = [](const Point& point) {
  return std::tuple(point.attempt, point.record, point.repeat);
};

/// Whether a record may be in two of the chunks, as it is while a journal is being sealed. Frames
/// of one file with different schemas interleave, but share no record of one name.
bool may_have_copies(std::span<const ChunkRef> chunks) {
  std::vector<const ChunkRef*> open;
  for (const ChunkRef& chunk : chunks) {
    const Frame& frame = *chunk.frame;
    std::erase_if(open, [&](const ChunkRef* one) {
      return one->attempt != chunk.attempt ||
             one->frame->record_range.last < frame.record_range.first;
    });
    const auto is_duplicate = [&](const ChunkRef* one) {
      return one->frame != &frame &&
             (one->source != chunk.source || one->frame->schema == frame.schema);
    };
    if (std::ranges::any_of(open, is_duplicate)) return true;
    open.push_back(&chunk);
  }
  return false;
}

/// Emits each point as a block of its own. This is slow, but `SeriesCursor::next` drops duplicates.
void emit_singly(SeriesCursor& cursor, const std::function<void(const PointBlock&)>& use) {
  for (auto record = cursor.next(); !record.empty(); record = cursor.next()) {
    for (const Point& point : record) emit_as_block(point, use);
  }
}

}  // namespace

void emit_as_block(const Point& point, const std::function<void(const PointBlock&)>& use) {
  const auto number = static_cast<std::int64_t>(point.record);
  use({point.attempt,
       point.flags,
       point.is_hidden,
       {&number, 1},
       {&point.step, 1},
       {&point.time_ms, 1},
       {&point.value, 1},
       point.epoch});
}

template <typename Read>
bool SeriesCursor::tolerate(Read read) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::not_found || lacks_descriptors(error)) throw;
    if (std::ranges::count(*problems_, error.what()) == 0) problems_->emplace_back(error.what());
    return false;
  }
}

SeriesCursor::SeriesCursor(SegmentSet& segments, const History& history,
                           std::span<const ChunkRef> chunks, std::vector<std::string>& problems,
                           Skip skip)
    : segments_(&segments),
      unread_(chunks),
      problems_(&problems),
      skip_(std::move(skip)),
      visibility_(history, chunks, std::bind_front(&SeriesCursor::decode_axes, this)) {}

bool SeriesCursor::decode_axes(const ChunkRef& chunk, PointVisibility::Axes& axes) {
  return tolerate([&] {
    segments_->decode(*chunk.source, *chunk.frame, Frame::records, axes.records);
    segments_->decode(*chunk.source, *chunk.frame, Frame::steps, axes.steps);
    segments_->decode(*chunk.source, *chunk.frame, Frame::epochs, axes.epochs);
  });
}

void SeriesCursor::load(const ChunkRef& chunk) {
  PointVisibility::Axes axes;
  std::vector<std::int64_t> times;
  std::vector<double> values;
  const auto decode_rest = [&] {
    segments_->decode(*chunk.source, *chunk.frame, Frame::times, times);
    segments_->decode(*chunk.source, *chunk.frame, Frame::first_values + chunk.name_index, values);
  };
  if (!decode_axes(chunk, axes) || !tolerate(decode_rest)) return;
  loaded_.erase(loaded_.begin(), loaded_.begin() + static_cast<std::ptrdiff_t>(next_));
  next_ = 0;
  const std::ptrdiff_t earlier = std::ssize(loaded_);
  const bool may_hide = visibility_.touches(*chunk.frame);
  for (std::size_t row = 0; row < chunk.frame->count; ++row) {
    loaded_.push_back({static_cast<std::uint64_t>(axes.records[row]), times[row], axes.steps[row],
                       axes.epochs[row], values[row], static_cast<std::uint32_t>(chunk.attempt),
                       chunk.repeat, chunk.frame->schema.flags,
                       may_hide && visibility_.hides(chunk, axes, row)});
  }
  if (earlier == 0) return;
  std::ranges::inplace_merge(loaded_, loaded_.begin() + earlier, {}, point_identity);
  loaded_.erase(std::ranges::unique(loaded_, {}, point_identity).begin(), loaded_.end());
}

/// Whether no unread chunk can hold the next loaded point's record, or an earlier one.
bool SeriesCursor::is_next_complete() const {
  if (next_ == loaded_.size()) return false;
  const ChunkRef& chunk = unread_.front();
  return loaded_[next_].attempt < chunk.attempt ||
         loaded_[next_].record < chunk.frame->record_range.first;
}

std::span<const Point> SeriesCursor::next() {
  for (; !unread_.empty() && !is_next_complete(); unread_ = unread_.subspan(1)) {
    const ChunkRef& chunk = unread_.front();
    if (skips(chunk)) {
      position_ += chunk.frame->count;
    } else {
      load(chunk);
    }
  }
  const std::size_t first = next_;
  while (next_ < loaded_.size() && loaded_[next_].record == loaded_[first].record &&
         loaded_[next_].attempt == loaded_[first].attempt) {
    ++next_;
  }
  position_ += next_ - first;
  return std::span(loaded_).subspan(first, next_ - first);
}

void SeriesCursor::for_each_block(Times times, const std::function<void(const PointBlock&)>& use) {
  if (may_have_copies(unread_)) {
    skip_ = {};
    emit_singly(*this, use);
    return;
  }
  PointVisibility::Axes axes;
  std::vector<std::int64_t> times_ms(chunk_points_max);
  std::vector<double> values;
  for (const ChunkRef& chunk : std::exchange(unread_, {})) {
    const Frame& frame = *chunk.frame;
    const bool is_touched = visibility_.touches(frame);
    const auto read = [&] {
      segments_->decode(*chunk.source, frame, Frame::records, axes.records);
      segments_->decode(*chunk.source, frame, Frame::steps, axes.steps);
      if (is_touched) segments_->decode(*chunk.source, frame, Frame::epochs, axes.epochs);
      if (times == Times::decoded) segments_->decode(*chunk.source, frame, Frame::times, times_ms);
      segments_->decode(*chunk.source, frame, Frame::first_values + chunk.name_index, values);
    };
    if (skips(chunk) || !tolerate(read)) continue;
    // Each block is a run of points that are all hidden or all shown.
    for (std::size_t first = 0, count = 0; first < values.size(); first += count) {
      const bool is_hidden = is_touched && visibility_.hides(chunk, axes, first);
      count = is_touched ? 1 : values.size();
      while (first + count < values.size() &&
             visibility_.hides(chunk, axes, first + count) == is_hidden)
        ++count;
      const auto part = [&](const auto& column) { return std::span(column).subspan(first, count); };
      use({chunk.attempt, frame.schema.flags, is_hidden, part(axes.records), part(axes.steps),
           part(times_ms), part(values)});
    }
  }
}

bool SeriesCursor::is_in_sequence() const {
  const auto overlap = [](const ChunkRef& left, const ChunkRef& right) {
    return left.attempt == right.attempt &&
           left.frame->record_range.last >= right.frame->record_range.first;
  };
  return std::ranges::adjacent_find(unread_, overlap) == unread_.end();
}

Curve SeriesCursor::curve() {
  Curve curve;
  std::size_t count = 0;
  for (const ChunkRef& chunk : unread_) count += chunk.frame->count;
  reserve_large(curve.steps, count);
  reserve_large(curve.values, count);
  // Most series were logged in order, and whole chunks are copied much faster than points.
  if (all_have_steps(unread_) && is_in_sequence()) {
    bool is_sorted = true;
    SeriesCursor(*this).for_each_block(Times::left_out, [&](const PointBlock& block) {
      if (block.is_hidden || block.has(is_text)) return;
      is_sorted = is_sorted && std::ranges::is_sorted(block.steps) &&
                  (curve.steps.empty() || curve.steps.back() <= block.steps.front());
      curve.steps.insert(curve.steps.end(), block.steps.begin(), block.steps.end());
      curve.values.insert(curve.values.end(), block.values.begin(), block.values.end());
    });
    if (is_sorted) return curve;
    curve.steps.clear();
    curve.values.clear();
  }
  OrderedPoints points(*this);
  while (const Point* const point = points.next()) {
    if (point->has(is_text)) continue;
    curve.steps.push_back(point->step);
    curve.values.push_back(point->value);
  }
  return curve;
}

}  // namespace waypost::store
