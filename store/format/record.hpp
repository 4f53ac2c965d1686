#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/types.hpp>

// The bytes of a journal record. docs/store-format.md describes them.
namespace waypost::store {

enum class RecordKind : std::uint8_t { points = 1, event = 2 };

/// A verified record. `body` borrows the reader's buffer.
struct Record {
  RecordKind kind = RecordKind::event;
  std::uint64_t number = 0;
  std::int64_t time_ms = 0;
  std::string_view body;
};

/// Encodes records into a buffer that it reuses. A view that it returns lasts until the next call.
class RecordEncoder {
 public:
  /// Checksums are seeded with `owner`, so one attempt's bytes never pass for another's.
  explicit RecordEncoder(std::string_view owner);

  /// Both throw `invalid` for a name or a size past the limits.
  std::string_view points(std::uint64_t number, std::int64_t time_ms,
                          std::span<const Metric> metrics, const Position& position);
  std::string_view event(std::uint64_t number, std::int64_t time_ms, std::string_view kind,
                         std::string_view json, std::string_view data);

 private:
  char* begin_body(std::size_t body_bytes);
  std::string_view finish(RecordKind kind, std::uint64_t number, std::int64_t time_ms,
                          std::size_t body_bytes) noexcept;

  std::uint64_t seed_;
  std::vector<char> buffer_;
};

inline constexpr char record_first_byte = '\xA7';

struct ParsedRecord {
  enum class Outcome : std::uint8_t { valid, incomplete, invalid };
  Outcome outcome = Outcome::invalid;
  /// The record's length as far as its bytes can be trusted to tell.
  std::size_t bytes = 0;
  Record record{};
};

/// Examines the record that `bytes` start with. `seed` is `checksum(owner)`.
ParsedRecord parse_record(std::string_view bytes, std::uint64_t seed) noexcept;
/// For a whole record that needs no checking, such as one straight from an encoder.
Record view_of_record(std::string_view bytes) noexcept;

inline constexpr std::uint8_t has_step = 1;
inline constexpr std::uint8_t has_epoch = 2;
inline constexpr std::uint8_t steps_restart = 4;
inline constexpr std::uint8_t stored_flags = has_step | has_epoch | steps_restart;
/// Never stored: see text_points.hpp.
inline constexpr std::uint8_t is_text = 8;

/// What the records of one frame have in common.
struct FrameSchema {
  std::uint8_t flags = 0;
  std::string context;
  std::vector<std::string> names;
  bool operator==(const FrameSchema&) const = default;
};

struct PointsBody {
  std::int64_t step = 0;
  double epoch = 0;
  std::string_view layout;
  /// One 64-bit float for each name.
  std::string_view values;
};

struct EventBody {
  std::string_view kind;
  std::string_view json;
  std::string_view data;
};

// These throw `damaged`.
PointsBody decode_points(std::string_view body);
FrameSchema decode_schema(std::string_view layout);
EventBody decode_event(std::string_view body);

}  // namespace waypost::store
