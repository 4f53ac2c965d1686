#pragma once

#include <map>
#include <string>

#include "store/base/files.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

/// A frame before it is compressed.
struct FrameRows {
  FrameSchema layout;
  std::vector<std::int64_t> records{};
  std::vector<std::int64_t> times{};
  std::vector<std::int64_t> steps{};
  std::vector<double> epochs{};
  /// Row by row, as the records hold them.
  std::string values{};
};

/// Adds nothing if there are no rows. The coverage is left to the caller.
void add_frame(Segment& segment, const std::string& attempt, const FrameRows& rows);

/// Turns one attempt's records into a segment, compressing each frame as it fills.
class SegmentBuilder {
 public:
  explicit SegmentBuilder(std::string attempt) : attempt_(std::move(attempt)) {}

  /// Throws `damaged`, and adds nothing, for a body that makes no sense.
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
  /// By encoded layout.
  OpenFrames open_frames_;
  OpenFrames::value_type* last_used_ = nullptr;
};

Segment read_journal(const Path& file);

}  // namespace waypost::store
