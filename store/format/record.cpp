#include "store/format/record.hpp"

#include <cmath>

#include "store/base/bytes.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

// The framing of a record. The constants that end in `_at` are offsets from its start.
constexpr std::uint16_t marker = 0x57A7;
constexpr char last_byte = '\n';
constexpr std::size_t length_at = 2;
constexpr std::size_t length_check_at = 6;
constexpr std::size_t checksum_at = 8;
constexpr std::size_t kind_at = 16;
constexpr std::size_t number_at = 17;
constexpr std::size_t time_at = 25;
constexpr std::size_t body_at = 33;
constexpr std::size_t framing_bytes = body_at + 1;

/// The length has a check of its own, which tells a damaged length from an unfinished record.
std::uint16_t check_of(std::uint32_t length) {
  return static_cast<std::uint16_t>(~(length ^ (length >> 16U)));
}

/// The seed is mixed in afterwards, since XXH3's own seeding would double the time for a record of
/// the usual size.
std::uint64_t checksum_of(std::string_view record, std::uint64_t seed) noexcept {
  return checksum(record.substr(kind_at)) ^ seed;
}

template <typename Count>
char* put_counted(char* to, std::string_view text) noexcept {
  to = put(to, static_cast<Count>(text.size()));
  if (!text.empty()) std::memcpy(to, text.data(), text.size());
  return to + text.size();
}

/// Copies the ends of `text` as two words that may overlap, and returns the union of their bits.
template <typename Word>
std::uint64_t copy_ends(char* to, std::string_view text) noexcept {
  const auto head = load<Word>(text.data());
  const auto tail = load<Word>(text.data() + text.size() - sizeof(Word));
  put(to, head);
  put(to + text.size() - sizeof(Word), tail);
  return head | tail;
}

/// Copies a name that is not empty, and returns whether it is ASCII. Names are short, and a call
/// to `memcpy` for each would cost more than the rest of the record.
bool copy_name(char* to, std::string_view name) noexcept {
  std::uint64_t bits = 0;
  if (name.size() >= 8) {
    for (; name.size() > 16; to += 8, name.remove_prefix(8)) {
      bits |= copy_ends<std::uint64_t>(to, {name.data(), 8});
    }
    bits |= copy_ends<std::uint64_t>(to, name);
  } else if (name.size() >= 4) {
    bits = copy_ends<std::uint32_t>(to, name);
  } else if (name.size() >= 2) {
    bits = copy_ends<std::uint16_t>(to, name);
  } else {
    bits = copy_ends<std::uint8_t>(to, name);
  }
  return (bits & 0x8080'8080'8080'8080U) == 0;
}

}  // namespace

RecordEncoder::RecordEncoder(std::string_view owner) : seed_(checksum(owner)) {}

char* RecordEncoder::begin_body(std::size_t body_bytes) {
  const std::size_t bytes = body_bytes + framing_bytes;
  if (bytes > buffer_.size()) {
    if (bytes > record_bytes_max) {
      throw Error(ErrorKind::invalid,
                  concat("one call holds ", format_bytes(bytes), ", and the limit is ",
                         format_bytes(record_bytes_max), "; split it, or log it as a file"));
    }
    buffer_.resize(bytes);
  }
  return buffer_.data() + body_at;
}

std::string_view RecordEncoder::finish(RecordKind kind, std::uint64_t number, std::int64_t time_ms,
                                       std::size_t body_bytes) noexcept {
  char* const record = buffer_.data();
  const auto length = static_cast<std::uint32_t>(body_bytes + framing_bytes);
  put(record, marker);
  put(record + length_at, length);
  put(record + length_check_at, check_of(length));
  put(record + kind_at, kind);
  put(record + number_at, number);
  put(record + time_at, time_ms);
  record[length - 1] = last_byte;
  put(record + checksum_at, checksum_of({record, length}, seed_));
  return {record, length};
}

std::string_view RecordEncoder::points(std::uint64_t number, std::int64_t time_ms,
                                       std::span<const Metric> metrics, const Position& position) {
  if (!position.context.empty()) check_name("context", position.context);
  if (position.epoch && !std::isfinite(*position.epoch)) {
    throw Error(ErrorKind::invalid, "the epoch is not a finite number; leave it out");
  }
  std::size_t layout_bytes = 3 + position.context.size();
  for (const Metric& metric : metrics) {
    if (metric.name.empty() || metric.name.size() > name_bytes_max) [[unlikely]] {
      check_name("metric name", metric.name);
    }
    layout_bytes += 2 + metric.name.size();
  }
  const std::size_t body_bytes = 20 + layout_bytes + (8 * metrics.size());
  char* to = begin_body(body_bytes);
  to = put(to, position.step.value_or(0));
  to = put(to, position.epoch.value_or(0));
  to = put(to, static_cast<std::uint32_t>(layout_bytes));
  char* value_to = to + layout_bytes;
  to = put(to, static_cast<std::uint8_t>((position.step ? has_step : 0U) |
                                         (position.epoch ? has_epoch : 0U) |
                                         (position.steps_restart ? steps_restart : 0U)));
  to = put_counted<std::uint16_t>(to, position.context);
  for (const Metric& metric : metrics) {
    const std::string_view name = metric.name;
    to = put(to, static_cast<std::uint16_t>(name.size()));
    // Only a name that is not ASCII needs to be validated as UTF-8.
    if (!copy_name(to, name)) [[unlikely]]
      check_name("metric name", name);
    to += name.size();
    value_to = put(value_to, metric.value);
  }
  return finish(RecordKind::points, number, time_ms, body_bytes);
}

std::string_view RecordEncoder::event(std::uint64_t number, std::int64_t time_ms,
                                      std::string_view kind, std::string_view json,
                                      std::string_view data) {
  const std::size_t body_bytes = 1 + kind.size() + 4 + json.size() + 4 + data.size();
  char* to = begin_body(body_bytes);
  to = put_counted<std::uint8_t>(to, kind);
  to = put_counted<std::uint32_t>(to, json);
  put_counted<std::uint32_t>(to, data);
  return finish(RecordKind::event, number, time_ms, body_bytes);
}

ParsedRecord parse_record(std::string_view bytes, std::uint64_t seed) noexcept {
  using Outcome = ParsedRecord::Outcome;
  if (bytes.size() < checksum_at) return {.outcome = Outcome::incomplete, .bytes = checksum_at};
  const char* const start = bytes.data();
  const auto length = load<std::uint32_t>(start + length_at);
  if (load<std::uint16_t>(start) != marker || length < framing_bytes || length > record_bytes_max ||
      load<std::uint16_t>(start + length_check_at) != check_of(length)) {
    return {.outcome = Outcome::invalid, .bytes = checksum_at};
  }
  if (bytes.size() < length) return {.outcome = Outcome::incomplete, .bytes = length};
  if (load<std::uint64_t>(start + checksum_at) != checksum_of({start, length}, seed)) {
    return {.outcome = Outcome::invalid, .bytes = length};
  }
  return {.outcome = Outcome::valid, .bytes = length, .record = view_of_record({start, length})};
}

Record view_of_record(std::string_view bytes) noexcept {
  const char* const start = bytes.data();
  return {.kind = load<RecordKind>(start + kind_at),
          .number = load<std::uint64_t>(start + number_at),
          .time_ms = load<std::int64_t>(start + time_at),
          .body = {start + body_at, bytes.size() - framing_bytes}};
}

PointsBody decode_points(std::string_view body) {
  ByteReader reader(body);
  PointsBody points;
  points.step = reader.read<std::int64_t>();
  points.epoch = reader.read<double>();
  points.schema = reader.read_counted<std::uint32_t>();
  points.values = reader.rest();
  return points;
}

FrameSchema decode_schema(std::string_view schema) {
  ByteReader reader(schema);
  FrameSchema decoded;
  decoded.flags = reader.read<std::uint8_t>() & stored_flags;
  decoded.context = reader.read_counted<std::uint16_t>();
  while (!reader.rest().empty()) decoded.names.emplace_back(reader.read_counted<std::uint16_t>());
  return decoded;
}

EventBody decode_event(std::string_view body) {
  ByteReader reader(body);
  EventBody event;
  event.kind = reader.read_counted<std::uint8_t>();
  event.json = reader.read_counted<std::uint32_t>();
  event.data = reader.read_counted<std::uint32_t>();
  return event;
}

}  // namespace waypost::store
