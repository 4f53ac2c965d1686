// Packs frequent events, such as lines of output, into compressed blocks. A reader knows from a
// block's index entry which records it may hold, and so unpacks only the blocks that it needs.
// docs/internals/store-format.md describes the bytes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/format/segment.hpp"

namespace waypost::store {

/// Adds events to a segment: those of an `EventGroup` to blocks, and the others as they are. Every
/// call must be given the same segment.
class EventPacker {
 public:
  /// `event.data` goes into a block if it is output, and else into a new blob. An event without
  /// data keeps its `blob`.
  void add(Segment& segment, Event event);
  /// Adds the blocks that are not full yet. A caller that removes them again may go on adding.
  void flush(Segment& segment) const;

 private:
  /// For each attempt and group, the block that is being filled. Its bytes are not compressed.
  std::map<std::pair<std::string, EventGroup>, EventBlock> open_;
};

/// Returns a block's events from its packed `bytes`. Any bytes are safe to pass. Throws `damaged`.
std::vector<Event> unpack_events(const EventBlock& block, std::string_view bytes);

}  // namespace waypost::store
