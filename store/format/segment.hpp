// A segment is the content of one journal or one sealed database, in a form that is the same for
// both: points as compressed columns, frequent events as compressed blocks, and other events as
// text. segment_builder.hpp and
// database_reader.hpp produce segments, database_writer.hpp stores them, and store/read/ interprets
// them.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "store/base/range_set.hpp"
#include "store/format/event_kind.hpp"
#include "store/format/record.hpp"

namespace waypost::store {

/// A record that is not points, such as a start, parameters or a checkpoint. Its kind and body stay
/// text, so that copying it keeps what this version does not understand.
struct Event {
  std::string attempt;
  std::uint64_t number = 0;
  std::int64_t time_ms = 0;
  std::string kind;
  std::string json;
  /// The id of the blob that holds the event's data, such as a small file, or 0 if it has none.
  std::int64_t blob = 0;
  /// The data of an event from a block, if it is in no blob.
  std::string data{};
  /// `json` once a reader has parsed it, so that a refresh need not parse it again.
  mutable std::shared_ptr<const Json> parsed{};
};

/// Some of one attempt's events of one group, in the order of their numbers. event_block.hpp packs
/// and unpacks them.
struct EventBlock {
  std::string attempt;
  EventGroup group = EventGroup::output;
  std::size_t count = 0;
  /// How many of the events are copies of output that a wrapper recorded too.
  std::size_t copies = 0;
  /// The first and the last record. Other records may lie between them.
  Range record_range;
  std::int64_t time_last_ms = 0;
  /// The packed events are in `bytes`, or else in the blob with this id.
  std::int64_t blob = 0;
  std::string bytes{};
};

/// Statistics of a chunk, which is one name's values in one frame. The minimum and the maximum
/// ignore NaN, and are NaN only if all of the values are.
struct ChunkStats {
  double minimum = std::numeric_limits<double>::quiet_NaN();
  double maximum = std::numeric_limits<double>::quiet_NaN();
  double last = std::numeric_limits<double>::quiet_NaN();
};

/// Up to `chunk_points_max` records of one attempt that have the same schema. Each column is a
/// blob: first the axes that all names share, and then a chunk of values for each name.
struct Frame {
  enum Column : std::uint8_t { records, times, steps, epochs, first_values };

  std::string attempt;
  FrameSchema schema;
  std::size_t count = 0;
  /// The first and the last record. Records of other frames and events may lie between them.
  Range record_range;
  std::int64_t step_min = 0;
  std::int64_t step_max = 0;
  std::int64_t time_last_ms = 0;
  /// The id of the first column's blob. The other columns follow it.
  std::int64_t first_blob = 0;
  /// In a database's index, the row of `chunks` for the first name. It is 0 if that is not known.
  std::int64_t first_chunk = 0;
  /// One entry for each name. In a database's index, it is empty until a reader asks for it.
  mutable std::vector<ChunkStats> chunk_stats{};

  [[nodiscard]] std::size_t column_count() const { return first_values + schema.names.size(); }
};

/// Sets of record numbers, by the attempt's id.
using RecordRanges = std::map<std::string, RangeSet, std::less<>>;

inline std::uint64_t record_count(const RecordRanges& coverage) {
  std::uint64_t count = 0;
  for (const auto& [attempt, numbers] : coverage) count += numbers.count();
  return count;
}

/// Returns the attempt's numbers, which may be none.
inline const RangeSet& numbers_of(const RecordRanges& coverage, std::string_view attempt) {
  static const RangeSet none;
  const auto found = coverage.find(attempt);
  return found == coverage.end() ? none : found->second;
}

/// Whether the points' values are kept when a journal is read. Without them a reader still has
/// their statistics and positions, in a fraction of the memory, and decoding a value throws
/// `damaged`. Points that are text are left out whole.
enum class Values : std::uint8_t { kept, left_out };

struct Segment {
  /// The records that the segment holds.
  RecordRanges coverage;
  /// The events that have no `EventGroup`.
  std::vector<Event> events;
  std::vector<EventBlock> blocks;
  std::vector<Frame> frames;
  /// Blob `id` is at `id - 1`. Empty for a database's index, whose blobs stay in the file.
  std::vector<std::string> blobs;
  /// A message for each damaged part of the file.
  std::vector<std::string> damage;

  /// Returns the new blob's id.
  std::int64_t add_blob(std::string blob) {
    blobs.push_back(std::move(blob));
    return static_cast<std::int64_t>(blobs.size());
  }
  [[nodiscard]] const std::string& blob(std::int64_t id) const {
    return blobs.at(static_cast<std::size_t>(id - 1));
  }
};

}  // namespace waypost::store
