// Turns records, which are rows, into a `Segment`, whose points are compressed columns. Sealing and
// reading a journal both use this, so a reader sees the same segment before and after a seal.
#pragma once

#include <map>
#include <string>

#include "store/base/files.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

/// A frame before it is compressed.
struct FrameRows {
  FrameSchema schema;
  std::vector<std::int64_t> records{};
  std::vector<std::int64_t> times{};
  std::vector<std::int64_t> steps{};
  std::vector<double> epochs{};
  /// Row by row, as the records hold them.
  std::string values{};
};

/// Compresses `rows` and adds them to `segment` as one frame, unless there are none. The caller
/// must update `Segment::coverage`.
void add_frame(Segment& segment, const std::string& attempt, const FrameRows& rows);

/// Turns one attempt's records into a segment, compressing each frame as it fills.
class SegmentBuilder {
 public:
  explicit SegmentBuilder(std::string attempt) : attempt_(std::move(attempt)) {}

  /// Adds a record, whose number must be higher than any since the last `take`. Throws `damaged`,
  /// and adds nothing, for a record that is out of order or malformed.
  void add(const Record& record);
  /// Returns what was added since the last call.
  Segment take();

 private:
  using OpenFrames = std::map<std::string, FrameRows, std::less<>>;

  void add_points(const Record& record);
  void add_event(const Record& record);
  void close(FrameRows& open);
  void close_all();

  std::string attempt_;
  Segment segment_;
  RangeSet numbers_;
  /// The frames that are being filled, by their encoded schemas.
  OpenFrames open_frames_;
  /// Most records have the schema of the one before, which saves the lookup.
  OpenFrames::value_type* last_used_ = nullptr;
};

/// Reads a journal as far as it has been written. Damage is named in `Segment::damage`. Throws
/// `not_found`, `io` and `newer_format`.
Segment read_journal(const Path& file);

}  // namespace waypost::store
