// Turns records, which are rows, into a `Segment`, whose points are compressed columns. Sealing and
// reading a journal both use this, so a reader sees the same segment before and after a seal.
#pragma once

#include <map>
#include <string>

#include "store/format/event_block.hpp"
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
void add_frame(Segment& segment, const std::string& attempt, const FrameRows& rows,
               Values values = Values::kept);

/// Turns one attempt's records into a segment, compressing each frame as it fills.
class SegmentBuilder {
 public:
  explicit SegmentBuilder(std::string attempt, Values values = Values::kept)
      : attempt_(std::move(attempt)), values_(values) {}

  /// Adds a record, whose number must be higher than any since the last `take`. Throws `damaged`,
  /// and adds nothing, for a record that is out of order or malformed.
  void add(const Record& record);
  /// Makes later points begin new frames, as they do after a rewind.
  void close_frames();
  /// The blobs so far. A caller that has stored some may empty them.
  std::vector<std::string>& blobs() { return segment_.blobs; }
  /// Returns what was added since the last call.
  Segment take();
  /// Returns the same, but lets the builder go on with it: after `take_back`, it is as if this had
  /// never been called. No other call may come between the two.
  Segment lend();
  void take_back(Segment lent);

 private:
  using OpenFrames = std::map<std::string, FrameRows, std::less<>>;

  void add_points(const Record& record);
  /// Returns false, and adds nothing, if the record must stay in one frame.
  bool try_to_add_by_name(const Record& record, const PointsBody& points);
  void add_row(FrameRows& open, const Record& record, const PointsBody& points);
  void add_event(const Record& record);

  std::string attempt_;
  Values values_;
  Segment segment_;
  RangeSet numbers_;
  EventPacker packer_;
  /// The frames that are being filled, by their encoded schemas.
  OpenFrames open_frames_;
  /// How many of them have several names.
  std::size_t wide_frames_ = 0;
  /// Most records have the schema of the one before, which saves the lookup.
  OpenFrames::value_type* last_used_ = nullptr;
  /// How much of the lent segment was there before the open frames and blocks were added.
  struct {
    std::size_t frames = 0;
    std::size_t blobs = 0;
    std::size_t blocks = 0;
  } closed_;
};

}  // namespace waypost::store
