#include "store/read/history.hpp"

#include <algorithm>
#include <tuple>

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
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

/// Applies what an event says about its own attempt.
void apply_event(Attempt& attempt, const HistoryEvent& event) {
  observe_time(attempt, event.time_ms);
  // The bound keeps sums with the offset from overflowing, whatever a file says.
  constexpr std::int64_t offset_max = std::int64_t{1} << 50U;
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
      break;
    }
    case EventKind::clock:
      attempt.clock_offset_ms =
          std::clamp(ClockEvent::decode(event.body()).offset_ms, -offset_max, offset_max);
      break;
    case EventKind::dropped:
      attempt.dropped_points += DroppedEvent::decode(event.body()).points;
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
    for (const Frame& frame : source.segment.frames) {
      observe_time(history.attempts[history.attempt_index.at(frame.attempt)], frame.time_last_ms);
    }
    for (const EventBlock& block : source.segment.blocks) {
      observe_time(history.attempts[history.attempt_index.at(block.attempt)], block.time_last_ms);
    }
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
  std::vector<EventPage> single;
  for (const SegmentSet::SegmentFile& source : segments.segment_files()) {
    for (const EventBlock& block : source.segment.blocks)
      single.push_back(
          {history.attempt_index.at(block.attempt), block.record_range, {{&source, &block}}});
  }
  std::ranges::stable_sort(single, {}, [](const EventPage& page) {
    return std::pair(page.attempt, page.records.first);
  });
  for (EventPage& page : single) {
    auto& pages = history.pages.at(static_cast<std::size_t>(page.blocks.front().block->group));
    if (pages.empty() || pages.back().attempt != page.attempt ||
        pages.back().records.last < page.records.first) {
      pages.push_back(std::move(page));
      continue;
    }
    pages.back().records.last = std::max(pages.back().records.last, page.records.last);
    pages.back().blocks.push_back(page.blocks.front());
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

void add_chunks(History& history, const SegmentSet::SegmentFile& source) {
  // Most frames have the attempt and the names of the one before, which saves looking them up.
  const Frame* previous = nullptr;
  std::size_t attempt = 0;
  std::vector<std::vector<ChunkRef>*> series;
  for (const Frame& frame : source.segment.frames) {
    if (previous == nullptr || previous->attempt != frame.attempt ||
        previous->schema != frame.schema) {
      attempt = history.attempt_index.at(frame.attempt);
      series.clear();
      for (const std::string& name : frame.schema.names)
        series.push_back(
            &history.series[{name, frame.schema.context, history.attempts[attempt].rank}]);
    }
    previous = &frame;
    for (std::size_t index = 0; index < series.size(); ++index) {
      std::vector<ChunkRef>& chunks = *series[index];
      const int repeat =
          !chunks.empty() && chunks.back().frame == &frame ? chunks.back().repeat + 1 : 0;
      chunks.push_back({attempt, &source, &frame, index, static_cast<std::uint16_t>(repeat)});
    }
  }
}

void gather_series(History& history, const SegmentSet& segments) {
  gather_text_points(history);
  for (const SegmentSet::SegmentFile& source : segments.segment_files())
    add_chunks(history, source);
  for (const SegmentSet::SegmentFile& source : history.text_segments) add_chunks(history, source);
  for (auto& [key, chunks] : history.series) {
    std::ranges::sort(chunks, {}, [](const ChunkRef& chunk) {
      return std::tuple(chunk.attempt, chunk.frame->record_range.first, chunk.name_index);
    });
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

History::History(SegmentSet& segments) {
  // The order matters: each step reads what the earlier ones have set.
  gather_attempts(*this, segments);
  gather_events(*this, segments);
  put_in_order(*this);
  apply_redactions(*this);
  gather_pages(*this, segments);
  gather_series(*this, segments);
  apply_sidecar(*this, segments.sidecar());
  mark_results(*this);
  derive_attempt_states(attempts);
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

const Attempt* History::find_attempt(std::string_view id) const {
  const auto found = attempt_index.find(id);
  return found == attempt_index.end() ? nullptr : &attempts[found->second];
}

}  // namespace waypost::store
