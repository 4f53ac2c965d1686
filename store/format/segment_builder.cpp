#include "store/format/segment_builder.hpp"

#include <algorithm>

#include "store/base/bytes.hpp"
#include "store/base/limits.hpp"
#include "store/format/column_codec.hpp"
#include "store/format/event_kind.hpp"
#include "store/format/file_names.hpp"
#include "store/format/journal_scanner.hpp"

namespace waypost::store {
namespace {

ChunkStats stats_of(std::span<const double> values) {
  double minimum = std::numeric_limits<double>::infinity();
  double maximum = -minimum;
  for (const double value : values) {
    minimum = std::min(minimum, value);
    maximum = std::max(maximum, value);
  }
  if (minimum > maximum) return {};
  return {.minimum = minimum, .maximum = maximum, .last = values.back()};
}

}  // namespace

void SegmentBuilder::add(const Record& record) {
  if (record.number <= numbers_.last()) throw Error(ErrorKind::damaged, "a record is out of order");
  if (record.kind == RecordKind::points) {
    add_points(record);
  } else if (record.kind == RecordKind::event) {
    add_event(record);
  } else {
    throw Error(ErrorKind::damaged, "a record is of an unknown kind");
  }
  numbers_.add({record.number, record.number});
}

void SegmentBuilder::add_points(const Record& record) {
  const PointsBody points = decode_points(record.body);
  if (last_used_ == nullptr || last_used_->first != points.schema) {
    auto found = open_frames_.find(points.schema);
    if (found == open_frames_.end()) {
      found = open_frames_.emplace(points.schema, FrameRows{decode_schema(points.schema)}).first;
    }
    last_used_ = &*found;
  }
  FrameRows& open = last_used_->second;
  if (points.values.size() != open.schema.names.size() * sizeof(double)) {
    throw Error(ErrorKind::damaged, "a record's names and values differ in number");
  }
  open.records.push_back(static_cast<std::int64_t>(record.number));
  open.times.push_back(record.time_ms);
  open.steps.push_back(points.step);
  open.epochs.push_back(points.epoch);
  open.values += points.values;
  if (open.records.size() == chunk_points_max) close(open);
}

void SegmentBuilder::add_event(const Record& record) {
  const EventBody event = decode_event(record.body);
  // No frame spans a rewind, so a frame's step range tells what was logged after it.
  if (parse_event_kind(event.kind) == EventKind::rewind) close_all();
  segment_.events.push_back(
      {.attempt = attempt_,
       .number = record.number,
       .time_ms = record.time_ms,
       .kind = std::string(event.kind),
       .json = std::string(event.json),
       .blob = event.data.empty() ? 0 : segment_.add_blob(std::string(event.data))});
}

void add_frame(Segment& segment, const std::string& attempt, const FrameRows& rows) {
  const std::size_t count = rows.records.size();
  if (count == 0) return;
  const auto [step_min, step_max] = std::ranges::minmax(rows.steps);
  Frame frame{.attempt = attempt,
              .schema = rows.schema,
              .count = count,
              .record_range = {static_cast<std::uint64_t>(rows.records.front()),
                               static_cast<std::uint64_t>(rows.records.back())},
              .step_min = step_min,
              .step_max = step_max,
              .time_last_ms = rows.times.back(),
              .first_blob = segment.add_blob(encode_column(rows.records))};
  segment.add_blob(encode_column(rows.times));
  segment.add_blob(encode_column(rows.steps));
  segment.add_blob(encode_column(rows.epochs));
  const std::size_t row_bytes = rows.schema.names.size() * sizeof(double);
  std::vector<double> column(count);
  for (std::size_t offset = 0; offset < row_bytes; offset += sizeof(double)) {
    const char* from = rows.values.data() + offset;
    for (std::size_t row = 0; row < count; ++row)
      column[row] = load<double>(from + (row * row_bytes));
    segment.add_blob(encode_column(column));
    frame.chunk_stats.push_back(stats_of(column));
  }
  segment.frames.push_back(std::move(frame));
}

void SegmentBuilder::close(FrameRows& open) {
  add_frame(segment_, attempt_, open);
  open.records.clear();
  open.times.clear();
  open.steps.clear();
  open.epochs.clear();
  open.values.clear();
}

void SegmentBuilder::close_all() {
  for (auto& [schema, open] : open_frames_) close(open);
  open_frames_.clear();
  last_used_ = nullptr;
}

Segment SegmentBuilder::take() {
  close_all();
  if (!numbers_.empty()) segment_.coverage[attempt_] = std::exchange(numbers_, {});
  return std::exchange(segment_, {});
}

Segment read_journal(const Path& file) {
  const std::string attempt(owner_of(file.filename().native()));
  SegmentBuilder builder(attempt);
  auto damage = scan_journal(file, attempt, [&](const Record& record) { builder.add(record); });
  Segment segment = builder.take();
  segment.damage = std::move(damage);
  return segment;
}

}  // namespace waypost::store
