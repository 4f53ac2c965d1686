#include "store/read/series.hpp"

#include <algorithm>
#include <tuple>

#include <waypost/error.hpp>

#include "store/base/large_buffer.hpp"
#include "store/format/column_codec.hpp"
#include "store/read/series_order.hpp"

namespace waypost::store {
namespace {

constexpr auto identity_of = [](const Point& point) {
  return std::tuple(point.attempt, point.record, point.repeat);
};

std::uint16_t repeat_of(const ChunkRef& piece) {
  const auto names = std::span(piece.frame->layout.names);
  return static_cast<std::uint16_t>(
      std::ranges::count(names.first(piece.name_index), names[piece.name_index]));
}

/// Whether a record may be in two of them, as beside a journal that is being sealed. Frames of
/// different layouts interleave, but share none.
bool may_have_copies(std::span<const ChunkRef> pieces) {
  std::vector<const ChunkRef*> open;
  for (const ChunkRef& piece : pieces) {
    const Frame& frame = *piece.frame;
    std::erase_if(open, [&](const ChunkRef* one) {
      return one->attempt != piece.attempt ||
             one->frame->record_range.last < frame.record_range.first;
    });
    const auto is_twin = [&](const ChunkRef* one) {
      return one->frame != &frame && one->frame->layout == frame.layout;
    };
    if (std::ranges::any_of(open, is_twin)) return true;
    open.push_back(&piece);
  }
  return false;
}

void give_singly(SeriesCursor& cursor, const std::function<void(const PointBlock&)>& use) {
  for (auto record = cursor.next(); !record.empty(); record = cursor.next()) {
    for (const Point& point : record) give_as_block(point, use);
  }
}

}  // namespace

void give_as_block(const Point& point, const std::function<void(const PointBlock&)>& use) {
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

template <typename Number>
void SeriesCursor::decode(const ChunkRef& piece, std::size_t column, std::vector<Number>& into) {
  into.resize(piece.frame->count);
  decode_column(segments_->column(*piece.source, *piece.frame, column), into);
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
                           std::span<const ChunkRef> pieces, std::vector<std::string>& problems,
                           Skip skip)
    : segments_(&segments),
      unread_(pieces),
      problems_(&problems),
      skip_(std::move(skip)),
      replacement_(history, pieces, [this](const ChunkRef& piece, PointVisibility::Axes& axes) {
        return tolerate([&] {
          decode(piece, Frame::records, axes.records);
          decode(piece, Frame::steps, axes.steps);
          decode(piece, Frame::epochs, axes.epochs);
        });
      }) {}

void SeriesCursor::load(const ChunkRef& piece) {
  PointVisibility::Axes axes;
  std::vector<std::int64_t> times;
  std::vector<double> values;
  const bool is_intact = tolerate([&] {
    decode(piece, Frame::records, axes.records);
    decode(piece, Frame::times, times);
    decode(piece, Frame::steps, axes.steps);
    decode(piece, Frame::epochs, axes.epochs);
    decode(piece, Frame::first_values + piece.name_index, values);
  });
  if (!is_intact) return;
  loaded_.erase(loaded_.begin(), loaded_.begin() + static_cast<std::ptrdiff_t>(next_));
  next_ = 0;
  const std::ptrdiff_t earlier = std::ssize(loaded_);
  const std::uint16_t repeat = repeat_of(piece);
  const bool may_hide = replacement_.touches(*piece.frame);
  for (std::size_t row = 0; row < piece.frame->count; ++row) {
    loaded_.push_back({static_cast<std::uint64_t>(axes.records[row]), times[row], axes.steps[row],
                       axes.epochs[row], values[row], static_cast<std::uint32_t>(piece.attempt),
                       repeat, piece.frame->layout.flags,
                       may_hide && replacement_.hides(piece, axes, row)});
  }
  if (earlier == 0) return;
  std::ranges::inplace_merge(loaded_, loaded_.begin() + earlier, {}, identity_of);
  loaded_.erase(std::ranges::unique(loaded_, {}, identity_of).begin(), loaded_.end());
}

/// Whether no unread piece can hold the next loaded point's record, or an earlier one.
bool SeriesCursor::is_next_complete() const {
  if (next_ == loaded_.size()) return false;
  const ChunkRef& piece = unread_.front();
  return loaded_[next_].attempt < piece.attempt ||
         loaded_[next_].record < piece.frame->record_range.first;
}

std::span<const Point> SeriesCursor::next() {
  for (; !unread_.empty() && !is_next_complete(); unread_ = unread_.subspan(1)) {
    const ChunkRef& piece = unread_.front();
    if (skips(piece)) {
      position_ += piece.frame->count;
    } else {
      load(piece);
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
    give_singly(*this, use);
    return;
  }
  PointVisibility::Axes axes;
  std::vector<std::int64_t> moments(chunk_points_max);
  std::vector<double> values;
  for (const ChunkRef& piece : std::exchange(unread_, {})) {
    const bool is_touched = replacement_.touches(*piece.frame);
    const auto read = [&] {
      decode(piece, Frame::records, axes.records);
      decode(piece, Frame::steps, axes.steps);
      if (is_touched) decode(piece, Frame::epochs, axes.epochs);
      if (times == Times::decoded) decode(piece, Frame::times, moments);
      decode(piece, Frame::first_values + piece.name_index, values);
    };
    if (skips(piece) || !tolerate(read)) continue;
    for (std::size_t first = 0, count = 0; first < values.size(); first += count) {
      const bool is_hidden = is_touched && replacement_.hides(piece, axes, first);
      count = is_touched ? 1 : values.size();
      while (first + count < values.size() &&
             replacement_.hides(piece, axes, first + count) == is_hidden)
        ++count;
      const auto part = [&](const auto& column) { return std::span(column).subspan(first, count); };
      use({piece.attempt, piece.frame->layout.flags, is_hidden, part(axes.records),
           part(axes.steps), part(moments), part(values)});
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
  for (const ChunkRef& piece : unread_) count += piece.frame->count;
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
