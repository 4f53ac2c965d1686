#include "store/read/text_points.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/segment_builder.hpp"

namespace waypost::store {
namespace {

void add_text_point(const HistoryEvent& event, SegmentBuilder& builder, TextBlock& into) {
  const Json& body = event.body();
  const std::string text = body.at("value");
  // The value is a hash of the text, so that equal texts are equal values in every reader. A double
  // holds 53 of its bits exactly.
  const Metric metric(body.at("name").get_ref<const std::string&>(), checksum(text) >> 11U);
  const Position position{.step = optional_field<std::int64_t>(body, "step"),
                          .epoch = optional_field<double>(body, "epoch"),
                          .context = body.at("context").get_ref<const std::string&>(),
                          .steps_restart = body.at("steps_restart")};
  builder.add(view_of_record(
      RecordEncoder("").points(event.number, event.time_ms, {&metric, 1}, position)));
  into.texts.emplace(metric.value, text);
}

/// Returns the numbers of the attempt's rewinds that lie among these records.
std::vector<std::uint64_t> rewinds_within(const History& history, std::size_t attempt,
                                          Range records) {
  std::vector<std::uint64_t> numbers;
  const auto place_of = [](const HistoryEvent& event) {
    return std::pair(event.attempt, event.number);
  };
  for (auto event = std::ranges::lower_bound(history.events, std::pair(attempt, records.first), {},
                                             place_of);
       event != history.events.end() && place_of(*event) < std::pair(attempt, records.last);
       ++event) {
    if (event->kind == EventKind::rewind) numbers.push_back(event->number);
  }
  return numbers;
}

/// Names the block's records, and the rewinds and redactions that bear on them. Copies of a block
/// have the same key.
std::string key_of(const History& history, std::size_t attempt, const EventBlock& block) {
  const auto [first, last] = block.record_range;
  std::string key = concat(block.attempt, " ", first, " ", last, " ", block.count);
  for (const std::uint64_t number : rewinds_within(history, attempt, block.record_range))
    key += concat(" ", number);
  for (auto one = history.redactions.lower_bound({attempt, first});
       one != history.redactions.end() && one->first <= std::pair(attempt, last); ++one) {
    key += concat(" ", one->second->stored->attempt, ".", one->second->number);
  }
  return key;
}

TextBlock decode_texts(const History& history, std::size_t attempt, const EventBlock& block,
                       const std::vector<Event>& events) {
  TextBlock decoded;
  SegmentBuilder builder(block.attempt);
  std::vector<std::uint64_t> rewinds = rewinds_within(history, attempt, block.record_range);
  std::ranges::reverse(rewinds);
  for (const Event& stored : events) {
    for (; !rewinds.empty() && rewinds.back() < stored.number; rewinds.pop_back())
      builder.close_frames();
    try {
      HistoryEvent event{attempt, stored.number, stored.time_ms, EventKind::text,
                         std::make_shared<const Json>(parse_stored_json(stored.json))};
      history.apply_redaction(event);
      add_text_point(event, builder, decoded);
    } catch (const std::exception& error) {
      decoded.problems.push_back(
          concat("record ", stored.number, " of ", block.attempt, " is malformed: ", error.what()));
    }
  }
  decoded.frames.segment = builder.take();
  for (Frame& frame : decoded.frames.segment.frames) frame.schema.flags |= is_text;
  return decoded;
}

}  // namespace

Json text_event(std::string_view name, std::string_view text, const Position& position) {
  check_name("metric name", name);
  if (!position.context.empty()) check_name("context", position.context);
  return {{"name", name},
          {"value", text},
          {"step", value_or_null(position.step)},
          {"epoch", value_or_null(position.epoch)},
          {"context", position.context},
          {"steps_restart", position.steps_restart}};
}

void gather_text_points(History& history, SegmentSet& segments, const TextBlocks& known) {
  for (const EventPage& page : history.pages_of(EventGroup::texts)) {
    for (const auto& [source, block] : page.blocks) {
      const std::string key = key_of(history, page.attempt, *block);
      if (const auto earlier = known.find(key); earlier != known.end())
        history.text_blocks.insert(*earlier);
      if (history.text_blocks.contains(key)) continue;
      try {
        history.text_blocks.emplace(
            key, std::make_shared<const TextBlock>(decode_texts(history, page.attempt, *block,
                                                                segments.unpack(*source, *block))));
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::not_found || lacks_descriptors(error)) throw;
        history.problems.emplace_back(error.what());
      }
    }
  }
  for (const auto& [key, block] : history.text_blocks) {
    history.texts.insert(block->texts.begin(), block->texts.end());
    std::ranges::copy(block->problems, std::back_inserter(history.problems));
  }
}

}  // namespace waypost::store
