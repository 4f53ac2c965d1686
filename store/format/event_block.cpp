#include "store/format/event_block.hpp"

#include <zstd.h>

#include "store/base/bytes.hpp"
#include "store/base/limits.hpp"

namespace waypost::store {
namespace {

/// A block is closed at this size. Damage costs a whole block, and a reader of the newest event
/// unpacks a whole block.
constexpr std::size_t full_block_bytes = 64 * kibibyte;

template <typename Count>
void append_counted(std::string& bytes, std::string_view text) {
  append(bytes, static_cast<Count>(text.size()));
  bytes += text;
}

EventBlock compressed(EventBlock block) {
  std::string packed(ZSTD_compressBound(block.bytes.size()), '\0');
  const std::size_t size =
      ZSTD_compress(packed.data(), packed.size(), block.bytes.data(), block.bytes.size(), 1);
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  // The copy is as small as its content, whereas the two buffers are not.
  std::string(packed, 0, size).swap(block.bytes);
  return block;
}

[[noreturn]] void refuse_block() {
  throw Error(ErrorKind::damaged, "a block of events is malformed");
}

}  // namespace

void EventPacker::add(Segment& segment, Event event) {
  const std::optional<EventGroup> group = group_of(parse_event_kind(event.kind));
  if (group != EventGroup::output && !event.data.empty())
    event.blob = segment.add_blob(std::exchange(event.data, {}));
  if (!group) {
    segment.events.push_back(std::move(event));
    return;
  }
  EventBlock& block = open_[{event.attempt, *group}];
  if (block.bytes.size() >= full_block_bytes || event.number <= block.record_range.last) {
    if (block.count > 0) segment.blocks.push_back(compressed(std::exchange(block, {})));
  }
  if (block.count++ == 0) {
    block.attempt = event.attempt;
    block.group = *group;
    block.record_range.first = event.number;
  }
  // Differences repeat from event to event, and so compress to nearly nothing.
  append(block.bytes, event.number - std::exchange(block.record_range.last, event.number));
  append(block.bytes,
         static_cast<std::uint64_t>(event.time_ms) -
             static_cast<std::uint64_t>(std::exchange(block.time_last_ms, event.time_ms)));
  append_counted<std::uint8_t>(block.bytes, event.kind);
  append_counted<std::uint32_t>(block.bytes, event.json);
  append(block.bytes, event.blob);
  append_counted<std::uint32_t>(block.bytes, event.data);
  // Quotes inside a JSON string are escaped, so only the field itself can match.
  if (group == EventGroup::output && event.json.find(R"("copy":true)") != std::string::npos)
    ++block.copies;
}

void EventPacker::flush(Segment& segment) const {
  for (const auto& [key, block] : open_) segment.blocks.push_back(compressed(block));
}

std::vector<Event> unpack_events(const EventBlock& block, std::string_view bytes) {
  const unsigned long long size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size > full_block_bytes + (2 * record_bytes_max)) refuse_block();
  std::string plain(size, '\0');
  if (ZSTD_decompress(plain.data(), plain.size(), bytes.data(), bytes.size()) != size)
    refuse_block();
  std::vector<Event> events;
  std::uint64_t number = 0;
  std::uint64_t time_ms = 0;
  for (ByteReader input(plain); !input.rest().empty();) {
    const std::uint64_t previous = number;
    number += input.read<std::uint64_t>();
    time_ms += input.read<std::uint64_t>();
    events.push_back({.attempt = block.attempt,
                      .number = number,
                      .time_ms = static_cast<std::int64_t>(time_ms),
                      .kind = std::string(input.read_counted<std::uint8_t>()),
                      .json = std::string(input.read_counted<std::uint32_t>()),
                      .blob = input.read<std::int64_t>(),
                      .data = std::string(input.read_counted<std::uint32_t>())});
    if (number <= previous || events.back().blob < 0 ||
        group_of(parse_event_kind(events.back().kind)) != block.group) {
      refuse_block();
    }
  }
  if (events.empty() || events.size() != block.count ||
      block.record_range != Range{events.front().number, number}) {
    refuse_block();
  }
  return events;
}

}  // namespace waypost::store
