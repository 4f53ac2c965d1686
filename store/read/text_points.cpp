#include "store/read/text_points.hpp"

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/segment_builder.hpp"

namespace waypost::store {
namespace {

void add_text_point(History& history, const HistoryEvent& event, SegmentBuilder& builder) {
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
  history.texts.emplace(metric.value, text);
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

void gather_text_points(History& history) {
  std::map<std::size_t, SegmentBuilder> builders;
  const auto close = [&](std::size_t attempt) {
    const auto builder = builders.extract(attempt);
    if (builder.empty()) return;
    Segment& segment = history.text_segments.emplace_back().segment = builder.mapped().take();
    for (Frame& frame : segment.frames) frame.schema.flags |= is_text;
  };
  for (const HistoryEvent& event : history.events) {
    if (event.kind == EventKind::rewind) close(event.attempt);  // No frame spans a rewind.
    if (event.kind != EventKind::text) continue;
    const std::string& attempt = history.attempts[event.attempt].id;
    try {
      add_text_point(history, event, builders.try_emplace(event.attempt, attempt).first->second);
    } catch (const std::exception& error) {
      history.problems.push_back(
          concat("record ", event.number, " of ", attempt, " is malformed: ", error.what()));
    }
  }
  while (!builders.empty()) close(builders.begin()->first);
}

}  // namespace waypost::store
