// The bytes of one journal record. A record holds either the points of one logging call or one
// event, with its number, its time and a checksum. docs/internals/store-format.md describes the
// bytes, and journal_scanner.hpp finds the records in a file.
//
// To record something new, add a kind of event (see event_kind.hpp), and leave `RecordKind` alone:
// earlier releases report an unknown `RecordKind` as damage.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/types.hpp>

namespace waypost::store {

enum class RecordKind : std::uint8_t { points = 1, event = 2 };

/// A verified record. `body` borrows the reader's buffer.
struct Record {
  RecordKind kind = RecordKind::event;
  std::uint64_t number = 0;
  std::int64_t time_ms = 0;
  std::string_view body;
};

/// Encodes records into a buffer that it reuses, so that logging does not allocate. A view that it
/// returns is valid until the next call. It is for one thread at a time.
class RecordEncoder {
 public:
  /// Checksums are seeded with `owner`, so one attempt's bytes never pass for another's.
  explicit RecordEncoder(std::string_view owner);

  /// Throws `invalid` for a bad name or context, an epoch that is not finite, or a record of more
  /// than `record_bytes_max`.
  std::string_view points(std::uint64_t number, std::int64_t time_ms,
                          std::span<const Metric> metrics, const Position& position);
  /// Throws `invalid` for a record of more than `record_bytes_max`. `kind` must be under 256 bytes.
  std::string_view event(std::uint64_t number, std::int64_t time_ms, std::string_view kind,
                         std::string_view json, std::string_view data);

 private:
  /// Makes room for a record, and returns where its body goes.
  char* begin_body(std::size_t body_bytes);
  /// Puts the framing around the body, and returns the record.
  std::string_view finish(RecordKind kind, std::uint64_t number, std::int64_t time_ms,
                          std::size_t body_bytes) noexcept;

  std::uint64_t seed_;
  std::vector<char> buffer_;
};

/// Every record starts with this byte, which a scanner searches for after damage.
inline constexpr char record_first_byte = '\xA7';

struct ParsedRecord {
  enum class Outcome : std::uint8_t { valid, incomplete, invalid };
  /// `incomplete` means that more bytes could make the record valid.
  Outcome outcome = Outcome::invalid;
  /// The record's length, or 8 if its first bytes give no valid length.
  std::size_t bytes = 0;
  /// Is set only if the record is valid.
  Record record{};
};

/// Examines the record that `bytes` start with. Any bytes are safe to pass. `seed` is
/// `checksum(owner)`.
ParsedRecord parse_record(std::string_view bytes, std::uint64_t seed) noexcept;
/// Splits a whole record without checking it. Use it only for one that is straight from an encoder.
Record view_of_record(std::string_view bytes) noexcept;

/// The bits of `FrameSchema::flags`. The first three mirror `Position`, and are stored.
inline constexpr std::uint8_t has_step = 1;
inline constexpr std::uint8_t has_epoch = 2;
inline constexpr std::uint8_t steps_restart = 4;
inline constexpr std::uint8_t stored_flags = has_step | has_epoch | steps_restart;
/// Marks the frames that a reader makes from `text` events. See store/read/text_points.hpp.
inline constexpr std::uint8_t is_text = 8;

/// The shape of a logging call. Records with the same schema are stored together, as one frame.
struct FrameSchema {
  std::uint8_t flags = 0;
  std::string context;
  std::vector<std::string> names;
  bool operator==(const FrameSchema&) const = default;
};

/// The parts of a record of points. The views borrow the record's bytes.
struct PointsBody {
  std::int64_t step = 0;
  double epoch = 0;
  /// The encoded `FrameSchema`. Equal schemas have equal bytes.
  std::string_view schema;
  /// One 64-bit float for each name.
  std::string_view values;
};

/// The parts of an event's record. The views borrow the record's bytes.
struct EventBody {
  std::string_view kind;
  std::string_view json;
  std::string_view data;
};

// Each decoder throws `damaged` for bytes that are cut short.
PointsBody decode_points(std::string_view body);
FrameSchema decode_schema(std::string_view schema);
EventBody decode_event(std::string_view body);

}  // namespace waypost::store
