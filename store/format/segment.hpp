#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "store/base/range_set.hpp"
#include "store/format/record.hpp"

namespace waypost::store {

/// A record that is not points: a start, parameters, a checkpoint and so on.
struct Event {
  std::string attempt;
  std::uint64_t number = 0;
  std::int64_t time_ms = 0;
  std::string kind;
  std::string json;
  /// The blob that holds a small file's bytes, or 0.
  std::int64_t blob = 0;
};

/// Of one chunk. NaN is left out of the extremes, and stands for "none".
struct ChunkStats {
  double minimum = std::numeric_limits<double>::quiet_NaN();
  double maximum = std::numeric_limits<double>::quiet_NaN();
  double last = std::numeric_limits<double>::quiet_NaN();
};

/// Up to `chunk_points_max` records of one attempt that have the same layout. Each column is a
/// blob: the axes that all names share, then a chunk of values for each name.
struct Frame {
  enum Column : std::uint8_t { records, times, steps, epochs, first_values };

  std::string attempt;
  FrameSchema layout;
  std::size_t count = 0;
  Range record_range;
  std::int64_t step_min = 0;
  std::int64_t step_max = 0;
  std::int64_t time_last_ms = 0;
  std::int64_t first_blob = 0;
  /// In a database's index: the row of its first name's extremes.
  std::int64_t first_chunk = 0;
  /// One for each name. Filled when the segment holds its blobs.
  std::vector<ChunkStats> extremes{};

  [[nodiscard]] std::size_t column_count() const { return first_values + layout.names.size(); }
};

/// The records that each attempt has in a file.
using RecordRanges = std::map<std::string, RangeSet, std::less<>>;

inline std::uint64_t record_count(const RecordRanges& coverage) {
  std::uint64_t count = 0;
  for (const auto& [attempt, numbers] : coverage) count += numbers.count();
  return count;
}

/// What one journal or sealed database holds, in the same form for both.
struct Segment {
  RecordRanges coverage;
  std::vector<Event> events;
  std::vector<Frame> frames;
  /// Blob `id` is at `id - 1`. Empty for a database's index, whose blobs stay in the file.
  std::vector<std::string> blobs;
  /// A sentence for each damaged part.
  std::vector<std::string> damage;

  std::int64_t add_blob(std::string blob) {
    blobs.push_back(std::move(blob));
    return static_cast<std::int64_t>(blobs.size());
  }
  [[nodiscard]] const std::string& blob(std::int64_t id) const {
    return blobs.at(static_cast<std::size_t>(id - 1));
  }
};

}  // namespace waypost::store
