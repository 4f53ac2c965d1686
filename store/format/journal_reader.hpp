// Reads a journal into a `Segment`, and later only what its writer has appended. The result is
// always the segment that reading the whole file would give.
#pragma once

#include <string>

#include "store/base/files.hpp"
#include "store/format/segment_builder.hpp"

namespace waypost::store {

/// Holds no file open between calls.
class JournalReader {
 public:
  explicit JournalReader(Path file, Values values = Values::kept);

  /// Brings `segment` up to date. It must be empty at the first call, and after that as the last
  /// call left it. Damage is named in `Segment::damage`. Throws `not_found`, `io` and
  /// `newer_format`, after which neither this reader nor the segment may be used again.
  void read_into(Segment& segment);

 private:
  Path file_;
  std::string attempt_;
  Values values_;
  SegmentBuilder builder_;
  /// The offset after the last valid record, or 0 if there is none.
  std::uint64_t end_ = 0;
  /// The bytes before `end_`, which include that record's checksum unless it is long. If they
  /// change, another file has taken the journal's name.
  std::string last_bytes_;
};

}  // namespace waypost::store
