#include "store/read/history.hpp"

#include <algorithm>
#include <tuple>

#include "store/base/text.hpp"
#include "store/format/artifact_record.hpp"
#include "store/format/file_names.hpp"
#include "store/read/masked_series.hpp"
#include "store/read/restarts.hpp"
#include "store/read/rewinds.hpp"
#include "store/read/scoring.hpp"
#include "store/read/text_points.hpp"

namespace waypost::store {
namespace {

/// Until its start event is seen, an attempt's earliest time stands in for its start.
void observe_time(Attempt& attempt, std::int64_t time_ms) {
  if (!attempt.has_start && (attempt.start_ms == 0 || time_ms < attempt.start_ms)) {
    attempt.start_ms = time_ms;
  }
  attempt.last_seen_ms = std::max(attempt.last_seen_ms, time_ms);
}

/// Records the clock's offset. If the clock was set, earlier times no longer fit that offset, so
/// the start is shifted to match, and the last time is taken from this event on.
void apply_clock(Attempt& attempt, const HistoryEvent& event) {
  // The bound keeps sums with the offset from overflowing, whatever a file says.
  constexpr std::int64_t offset_max = std::int64_t{1} << 50U;
  const std::int64_t offset_ms =
      std::clamp(ClockEvent::decode(event.body()).offset_ms, -offset_max, offset_max);
  // The record after the start describes the clock that stamped the start.
  if (event.number > 2 && std::abs(attempt.start_ms / 2) < offset_max)
    attempt.start_ms += attempt.clock_offset_ms - offset_ms;
  attempt.clock_offset_ms = offset_ms;
  attempt.clock_record = event.number;
  attempt.last_seen_ms = event.time_ms;
}

/// Applies what an event says about its own attempt.
void apply_event(Attempt& attempt, const HistoryEvent& event) {
  observe_time(attempt, event.time_ms);
  switch (event.kind) {
    case EventKind::start:
      attempt.start = decode_start(event.body());
      attempt.has_start = true;
      attempt.start_ms = event.time_ms;
      break;
    case EventKind::end: {
      const EndEvent end = EndEvent::decode(event.body());
      attempt.state = end.state;
      attempt.error = end.error;
      attempt.has_end = true;
      attempt.is_complete = end.is_complete;
      break;
    }
    case EventKind::clock:
      apply_clock(attempt, event);
      break;
    case EventKind::dropped:
      attempt.dropped_points += DroppedEvent::decode(event.body()).points;
      break;
    // These are decoded only so that a malformed one is reported here, and left out.
    case EventKind::alert:
      AlertEvent::decode(event.body());
      break;
    case EventKind::artifact:
      ArtifactRecord::decode(event.body());
      break;
    case EventKind::edit:
      EditEvent::decode(event.body());
      break;
    default:
      break;
  }
}

void gather_attempts(History& history, const SegmentSet& segments) {
  for (const SegmentSet::SegmentFile& source : segments.segment_files()) {
    std::ranges::copy(source.segment.damage, std::back_inserter(history.problems));
    for (const auto& [id, numbers] : source.segment.coverage) {
      const auto [place, is_new] = history.attempt_index.emplace(id, history.attempts.size());
      if (is_new) {
        const AttemptName name = parse_attempt_id(id).value_or(AttemptName{});
        Attempt& attempt = history.attempts.emplace_back();
        attempt.id = attempt.start.launch = id;
        attempt.number = name.number;
        attempt.role = name.role;
        attempt.rank = name.rank;
      }
      history.attempts[place->second].records.add(numbers);
    }
  }
}

void gather_times(History& history, const SegmentSet& segments) {
  Attempt* attempt = nullptr;
  const auto observe = [&](const auto& part) {
    if (attempt == nullptr || attempt->id != part.attempt)
      attempt = &history.attempts[history.attempt_index.at(part.attempt)];
    if (part.record_range.last > attempt->clock_record) observe_time(*attempt, part.time_last_ms);
  };
  for (const SegmentSet::SegmentFile& source : segments.segment_files()) {
    std::ranges::for_each(source.segment.frames, observe);
    std::ranges::for_each(source.segment.blocks, observe);
  }
}

auto event_identity(const HistoryEvent& event) { return std::pair(event.attempt, event.number); }

void gather_events(History& history, const SegmentSet& segments) {
  std::vector<HistoryEvent> all;
  for (const SegmentSet::SegmentFile& source : segments.segment_files()) {
    for (const Event& event : source.segment.events) {
      all.push_back({history.attempt_index.at(event.attempt), event.number, event.time_ms,
                     parse_event_kind(event.kind), event.parsed, &event, &event, &source});
    }
  }
  std::ranges::stable_sort(all, {}, event_identity);
  all.erase(std::ranges::unique(all, {}, event_identity).begin(), all.end());
  history.events.reserve(all.size());
  for (HistoryEvent& event : all) {
    try {
      if (!event.parsed) {
        event.parsed = event.stored->parsed =
            std::make_shared<const Json>(parse_stored_json(event.stored->json));
      }
      apply_event(history.attempts[event.attempt], event);
      history.events.push_back(std::move(event));
    } catch (const std::exception& error) {
      history.problems.push_back(concat("record ", event.number, " of ", event.source->name,
                                        " is malformed: ", error.what()));
    }
  }
}

void gather_pages(History& history, const SegmentSet& segments) {
  std::vector<std::pair<std::size_t, EventPage::Block>> blocks;
  for (const SegmentSet::SegmentFile& source : segments.segment_files()) {
    for (const EventBlock& block : source.segment.blocks)
      blocks.push_back({history.attempt_index.at(block.attempt), {&source, &block}});
  }
  std::ranges::stable_sort(blocks, {}, [](const auto& one) {
    return std::pair(one.first, one.second.block->record_range.first);
  });
  for (const auto& [attempt, one] : blocks) {
    const Range records = one.block->record_range;
    auto& pages = history.pages.at(static_cast<std::size_t>(one.block->group));
    if (pages.empty() || pages.back().attempt != attempt ||
        pages.back().records.last < records.first)
      pages.push_back({attempt, records, {}});
    pages.back().records.last = std::max(pages.back().records.last, records.last);
    pages.back().blocks.push_back(one);
  }
}

/// Sorts the attempts and the events. That moves the attempts, so their indexes are made again.
void put_in_order(History& history) {
  history.diverged_launches = order_launches(history.attempts);
  for (std::size_t index = 0; index < history.attempts.size(); ++index) {
    history.attempt_index[history.attempts[index].id] = index;
  }
  for (HistoryEvent& event : history.events)
    event.attempt = history.attempt_index.at(event.stored->attempt);
  std::ranges::sort(history.events, {}, event_identity);
}

/// A run that learns a secret late records masked versions of its earlier events. Putting those in
/// place here means that no reader needs to know the secret.
void apply_redactions(History& history) {
  for (const HistoryEvent& event : history.events) {
    if (event.kind == EventKind::secret) {
      const SecretEvent secret = SecretEvent::decode(event.body());
      history.secret_files.insert(secret.files.begin(), secret.files.end());
    }
    if (event.kind == EventKind::prune && event.body().contains("files")) {
      const PruneEvent prune = PruneEvent::decode(event.body());
      history.freed_files.insert(prune.files.begin(), prune.files.end());
    }
    if (event.kind != EventKind::redact) continue;
    const RedactEvent redact = RedactEvent::decode(event.body());
    const auto attempt = history.attempt_index.find(redact.attempt);
    if (attempt != history.attempt_index.end())
      history.redactions[{attempt->second, redact.record}] = &event;
  }
  if (history.redactions.empty()) return;
  for (HistoryEvent& event : history.events) {
    if (event.kind != EventKind::redact) history.apply_redaction(event);
    if (event.kind == EventKind::end) apply_event(history.attempts[event.attempt], event);
  }
}

auto chunk_order(const ChunkRef& chunk) {
  return std::tuple(chunk.attempt, chunk.frame->record_range.first, chunk.name_index);
}

/// Returns a chunk for the first name of each frame, in the order that each series must have.
std::vector<ChunkRef> frames_in_order(const History& history, const SegmentSet& segments) {
  std::vector<ChunkRef> frames;
  const auto add = [&](const SegmentSet::SegmentFile& source) {
    for (const Frame& frame : source.segment.frames)
      frames.push_back({history.attempt_index.at(frame.attempt), &source, &frame});
  };
  std::ranges::for_each(segments.segment_files(), add);
  for (const auto& [key, block] : history.text_blocks) add(block->frames);
  std::ranges::stable_sort(frames, {}, chunk_order);
  return frames;
}

void gather_series(History& history, const SegmentSet& segments) {
  // Most frames have the attempt and the names of the one before, which saves looking them up.
  ChunkRef previous;
  std::vector<std::vector<ChunkRef>*> series;
  for (const ChunkRef& first : frames_in_order(history, segments)) {
    const FrameSchema& schema = first.frame->schema;
    if (previous.frame == nullptr || previous.attempt != first.attempt ||
        previous.frame->schema != schema) {
      series.clear();
      for (const std::string& name : schema.names)
        series.push_back(
            &history.series[{name, schema.context, history.attempts[first.attempt].rank}]);
    }
    previous = first;
    for (std::size_t index = 0; index < series.size(); ++index) {
      std::vector<ChunkRef>& chunks = *series[index];
      const int repeat =
          !chunks.empty() && chunks.back().frame == first.frame ? chunks.back().repeat + 1 : 0;
      chunks.push_back(
          {first.attempt, first.source, first.frame, index, static_cast<std::uint16_t>(repeat)});
    }
  }
  merge_masked_series(history);
  // Only a merged series, or a name that two copies of a frame each hold twice, is out of order.
  for (auto& [key, chunks] : history.series) {
    if (!std::ranges::is_sorted(chunks, {}, chunk_order))
      std::ranges::sort(chunks, {}, chunk_order);
  }
}

/// Sets `Attempt::has_results`, which is the same for all attempts of a launch.
void mark_results(History& history) {
  std::set<std::size_t> launches;
  for (const HistoryEvent& event : history.events) {
    if (event.kind == EventKind::checkpoint)
      launches.insert(history.attempts[event.attempt].launch_order);
  }
  for (const auto& [key, chunks] : history.series) {
    if (key.name.starts_with("sys.")) continue;
    for (const ChunkRef& chunk : chunks)
      launches.insert(history.attempts[chunk.attempt].launch_order);
  }
  for (const Attempt& attempt : history.attempts) {
    if (!attempt.omitted.empty() && attempt.has_results) launches.insert(attempt.launch_order);
  }
  for (Attempt& attempt : history.attempts)
    attempt.has_results = launches.contains(attempt.launch_order);
}

void apply_sidecar(History& history, const BundleSidecar& sidecar) {
  for (const auto& [id, facts] : sidecar.attempts) {
    const auto index = history.attempt_index.find(id);
    if (index == history.attempt_index.end()) continue;
    Attempt& attempt = history.attempts[index->second];
    attempt.last_seen_ms = std::max(attempt.last_seen_ms, facts.last_seen_ms);
    attempt.is_terminated = facts.is_terminated;
    attempt.omitted = facts.omitted;
    attempt.omitted.remove(attempt.records);
    attempt.withheld = facts.withheld;
    attempt.has_results = facts.has_results;
    history.rewinds[index->second] = facts.rewinds;
  }
}

void report_gaps(History& history) {
  for (const Attempt& attempt : history.attempts) {
    const RangeSet gaps = attempt.missing_records();
    if (gaps.empty()) continue;
    const Range first = gaps.ranges().front();
    history.problems.push_back(concat("attempt ", attempt.id, " is missing ",
                                      pluralize(gaps.count(), "record"), " (", first.first, " to ",
                                      first.last, gaps.ranges().size() > 1 ? " and more" : "",
                                      "); if this folder is a copy, copy it again"));
  }
}

}  // namespace

bool EventPage::has_only_copies() const {
  return std::ranges::all_of(
      blocks, [](const Block& one) { return one.block->copies == one.block->count; });
}

History::History(SegmentSet& segments, const TextBlocks& known) {
  // The order matters: each step reads what the earlier ones have set.
  gather_attempts(*this, segments);
  gather_events(*this, segments);
  gather_times(*this, segments);
  put_in_order(*this);
  apply_redactions(*this);
  gather_pages(*this, segments);
  if (segments.values() == Values::kept) gather_text_points(*this, segments, known);
  gather_series(*this, segments);
  apply_sidecar(*this, segments.sidecar());
  mark_results(*this);
  derive_attempt_states(attempts, segments.folder().parent_path());
  apply_rewinds(*this);
  apply_restarts(*this, segments);
  mark_scoring_launches(*this);
  status = derive_experiment_status(*this);
  report_gaps(*this);
}

bool History::is_set_aside(std::size_t attempt, std::uint64_t record, std::int64_t step) const {
  return std::ranges::any_of(rewound_ranges[attempt],
                             [&](const RewoundRange& rule) { return rule.covers(record, step); });
}

void History::apply_redaction(HistoryEvent& event) const {
  const auto found = redactions.find(event_identity(event));
  if (found == redactions.end()) return;
  const HistoryEvent& redaction = *found->second;
  event.parsed = std::make_shared<const Json>(RedactEvent::decode(redaction.body()).new_body);
  event.holder = redaction.holder;
  event.source = redaction.source;
}

std::vector<EditEvent> edits_of(const History& history) {
  std::map<std::tuple<std::uint64_t, std::int64_t, std::string>, EditEvent> ordered;
  for (const HistoryEvent& event : history.events) {
    if (event.kind != EventKind::edit) continue;
    const EditEvent edit = EditEvent::decode(event.body());
    ordered[{edit.generation, edit.time_ms, event.stored->attempt}] = edit;
  }
  std::vector<EditEvent> edits;
  edits.reserve(ordered.size());
  for (auto& [order, edit] : ordered) edits.push_back(std::move(edit));
  return edits;
}

const Attempt* History::find_attempt(std::string_view id) const {
  const auto found = attempt_index.find(id);
  return found == attempt_index.end() ? nullptr : &attempts[found->second];
}

}  // namespace waypost::store
