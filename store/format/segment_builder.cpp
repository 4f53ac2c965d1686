#include "store/format/segment_builder.hpp"

#include <algorithm>
#include <set>

#include "store/base/bytes.hpp"
#include "store/base/limits.hpp"
#include "store/format/column_codec.hpp"
#include "store/format/event_kind.hpp"

namespace waypost::store {
namespace {

/// A frame costs about 100 bytes for each name, however few rows it has. A program whose names vary
/// from call to call would make a frame for nearly every call. So past this many schemas with
/// several names, each point goes into a frame for its name alone.
constexpr std::size_t wide_frames_max = 16;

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
      if (wide_frames_ >= wide_frames_max && try_to_add_by_name(record, points)) return;
      found = open_frames_.emplace(points.schema, FrameRows{decode_schema(points.schema)}).first;
      if (found->second.schema.names.size() > 1) ++wide_frames_;
    }
    last_used_ = &*found;
  }
  if (points.values.size() != last_used_->second.schema.names.size() * sizeof(double)) {
    throw Error(ErrorKind::damaged, "a record's names and values differ in number");
  }
  add_row(last_used_->second, record, points);
}

bool SegmentBuilder::try_to_add_by_name(const Record& record, const PointsBody& points) {
  ByteReader input(points.schema);
  input.read<std::uint8_t>();
  input.read_counted<std::uint16_t>();
  // An encoded schema is the flags and the context, and then each name with its length.
  std::string schema(points.schema.substr(0, points.schema.size() - input.rest().size()));
  const std::size_t prefix_bytes = schema.size();
  std::vector<std::string_view> names;
  while (!input.rest().empty()) names.push_back(input.read_counted<std::uint16_t>());
  // A frame holds a record once, so it could not hold a name that the call gave twice.
  if (std::set(names.begin(), names.end()).size() * sizeof(double) != points.values.size() ||
      names.size() * sizeof(double) != points.values.size()) {
    return false;
  }
  PointsBody one = points;
  for (std::size_t index = 0; index < names.size(); ++index) {
    schema.resize(prefix_bytes);
    append(schema, static_cast<std::uint16_t>(names[index].size()));
    schema += names[index];
    auto found = open_frames_.find(schema);
    if (found == open_frames_.end())
      found = open_frames_.emplace(schema, FrameRows{decode_schema(schema)}).first;
    one.values = points.values.substr(index * sizeof(double), sizeof(double));
    add_row(found->second, record, one);
  }
  return true;
}

void SegmentBuilder::add_row(FrameRows& open, const Record& record, const PointsBody& points) {
  open.records.push_back(static_cast<std::int64_t>(record.number));
  open.times.push_back(record.time_ms);
  open.steps.push_back(points.step);
  open.epochs.push_back(points.epoch);
  open.values += points.values;
  if (open.records.size() < chunk_points_max) return;
  add_frame(segment_, attempt_, open, values_);
  open.records.clear();
  open.times.clear();
  open.steps.clear();
  open.epochs.clear();
  open.values.clear();
}

void SegmentBuilder::close_frames() {
  for (const auto& [schema, open] : std::exchange(open_frames_, {}))
    add_frame(segment_, attempt_, open, values_);
  wide_frames_ = 0;
  last_used_ = nullptr;
}

void SegmentBuilder::add_event(const Record& record) {
  const EventBody event = decode_event(record.body);
  // No frame spans a rewind, so a frame's step range tells what was logged after it.
  if (event.kind == name_of(EventKind::rewind)) close_frames();
  packer_.add(segment_, {.attempt = attempt_,
                         .number = record.number,
                         .time_ms = record.time_ms,
                         .kind = std::string(event.kind),
                         .json = std::string(event.json),
                         .data = std::string(event.data)});
}

void add_frame(Segment& segment, const std::string& attempt, const FrameRows& rows, Values values) {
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
    segment.add_blob(values == Values::kept ? encode_column(column) : "");
    frame.chunk_stats.push_back(stats_of(column));
  }
  segment.frames.push_back(std::move(frame));
}

Segment SegmentBuilder::take() {
  Segment segment = lend();
  *this = SegmentBuilder(attempt_, values_);
  return segment;
}

Segment SegmentBuilder::lend() {
  closed_ = {segment_.frames.size(), segment_.blobs.size(), segment_.blocks.size()};
  for (const auto& [schema, open] : open_frames_) add_frame(segment_, attempt_, open, values_);
  packer_.flush(segment_);
  if (!numbers_.empty()) segment_.coverage[attempt_] = numbers_;
  return std::exchange(segment_, {});
}

void SegmentBuilder::take_back(Segment lent) {
  segment_ = std::move(lent);
  segment_.frames.resize(closed_.frames);
  segment_.blobs.resize(closed_.blobs);
  segment_.blocks.resize(closed_.blocks);
}

}  // namespace waypost::store
