#include "store/read/history.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/restarts.hpp"
#include "store/read/scoring.hpp"
#include "store/read/text_points.hpp"

namespace waypost::store {
namespace {

/// What one rewind covers, by the index of each earlier attempt.
using RewoundRanges = std::map<std::size_t, RewoundRange>;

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
      attempt.start = decode_start(event.body);
      attempt.has_start = true;
      attempt.start_ms = event.time_ms;
      break;
    case EventKind::end: {
      const EndEvent end = EndEvent::decode(event.body);
      attempt.state = end.state;
      attempt.error = end.error;
      attempt.has_end = true;
      break;
    }
    case EventKind::clock:
      attempt.clock_offset_ms =
          std::clamp(ClockEvent::decode(event.body).offset_ms, -offset_max, offset_max);
      break;
    case EventKind::dropped:
      attempt.dropped_points += DroppedEvent::decode(event.body).points;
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
  }
}

auto event_identity(const HistoryEvent& event) { return std::pair(event.attempt, event.number); }

void gather_events(History& history, const SegmentSet& segments) {
  std::vector<RangeSet> seen(history.attempts.size());
  for (const SegmentSet::SegmentFile& source : segments.segment_files()) {
    for (const Event& event : source.segment.events) {
      const std::size_t attempt = history.attempt_index.at(event.attempt);
      if (seen[attempt].contains(event.number)) continue;
      seen[attempt].add({event.number, event.number});
      try {
        HistoryEvent parsed{attempt,
                            event.number,
                            event.time_ms,
                            parse_event_kind(event.kind),
                            parse_stored_json(event.json),
                            &event,
                            &event,
                            &source};
        apply_event(history.attempts[attempt], parsed);
        history.events.push_back(std::move(parsed));
      } catch (const std::exception& error) {
        history.problems.push_back(
            concat("record ", event.number, " of ", source.name, " is malformed: ", error.what()));
      }
    }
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
      const SecretEvent secret = SecretEvent::decode(event.body);
      history.secret_files.insert(secret.files.begin(), secret.files.end());
    }
    if (event.kind != EventKind::redact) continue;
    RedactEvent redact = RedactEvent::decode(event.body);
    const auto attempt = history.attempt_index.find(redact.attempt);
    if (attempt == history.attempt_index.end()) continue;
    const std::pair wanted(attempt->second, redact.record);
    const auto target = std::ranges::lower_bound(history.events, wanted, {}, event_identity);
    if (target == history.events.end() || event_identity(*target) != wanted) continue;
    target->body = std::move(redact.new_body);
    target->holder = event.holder;
    target->source = event.source;
    if (target->kind == EventKind::end) apply_event(history.attempts[target->attempt], *target);
  }
}

void add_chunks(History& history, const SegmentSet::SegmentFile& source) {
  for (const Frame& frame : source.segment.frames) {
    const std::size_t attempt = history.attempt_index.at(frame.attempt);
    SeriesKey key{"", frame.schema.context, history.attempts[attempt].rank};
    for (std::size_t index = 0; index < frame.schema.names.size(); ++index) {
      key.name = frame.schema.names[index];
      history.series[key].push_back({attempt, &source, &frame, index});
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

/// A rewind takes effect once its attempt has saved a checkpoint past its step, or has logged past
/// that step in a series that the rewind would cut. A job that only loads a checkpoint and scores
/// it therefore hides nothing.
bool takes_effect(const History& history, const HistoryEvent& rewind, const RewoundRanges& covered,
                  std::optional<std::int64_t> step) {
  const auto is_past = [&](std::int64_t other) { return !step || other > *step; };
  for (const HistoryEvent* event = &rewind;
       event != history.events.data() + history.events.size() && event->attempt == rewind.attempt;
       ++event) {
    if (event->kind == EventKind::checkpoint && is_past(CheckpointEvent::decode(event->body).step))
      return true;
  }
  // The keys of one name and context follow each other, rank by rank.
  const SeriesKey* group = nullptr;
  bool sets_aside = false;
  bool logs_past = false;
  for (const auto& [key, chunks] : history.series) {
    if (group == nullptr || group->name != key.name || group->context != key.context) {
      group = &key;
      sets_aside = logs_past = false;
    }
    for (const ChunkRef& chunk : chunks) {
      const Frame& frame = *chunk.frame;
      if (!has_ordered_steps(frame) || !is_past(frame.step_max)) continue;
      const auto cover = covered.find(chunk.attempt);
      sets_aside |= cover != covered.end() && frame.record_range.first <= cover->second.last_record;
      logs_past |= chunk.attempt == rewind.attempt && frame.record_range.last > rewind.number;
      if (sets_aside && logs_past) return true;
    }
  }
  return false;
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

/// Adds a `Replay` to each covered attempt from the checkpoint's launch on. `from` is the folder of
/// the checkpoint that `launch` resumed, and `saves` has the `checkpoint` events by folder.
void add_replays(History& history, std::size_t launch, const std::string& from,
                 const RewoundRanges& covered,
                 const std::map<std::string, const HistoryEvent*>& saves) {
  const auto save = saves.find(from);
  if (save == saves.end()) return;
  const std::size_t saver = history.attempts[save->second->attempt].launch_order;
  for (const auto& [index, rule] : covered) {
    const std::size_t order = history.attempts[index].launch_order;
    Replay replay{.launch = launch, .after_record = {}, .last_record = rule.last_record};
    if (order > saver) replay.after_record = 0;
    if (index == save->second->attempt) replay.after_record = save->second->number;
    if (order >= saver) history.replays[index].push_back(replay);
  }
}

/// Returns what a rewind would set aside, should it take effect.
RewoundRanges covered_by(const History& history, const Attempt& resumer,
                         const RewindEvent& rewind) {
  RewoundRanges covered;
  for (const auto& [id, last_record] : rewind.saw) {
    const auto found = history.attempt_index.find(id);
    if (found == history.attempt_index.end()) continue;
    // A process that was replaced may wake and log more, which is then covered too. But if the
    // attempt that resumed came to nothing, it may have been started by mistake beside a sound run.
    const bool covers_later =
        resumer.state == State::finished || history.attempts[found->second].is_obsolete;
    covered[found->second] = {
        covers_later ? std::numeric_limits<std::uint64_t>::max() : last_record, rewind.step};
  }
  return covered;
}

void apply_rewinds(History& history) {
  history.rewound_ranges.resize(history.attempts.size());
  history.replays.resize(history.attempts.size());
  std::map<std::string, const HistoryEvent*> saves;
  for (const HistoryEvent& event : history.events) {
    if (event.kind == EventKind::checkpoint)
      saves[CheckpointEvent::decode(event.body).folder] = &event;
    if (event.kind != EventKind::rewind) continue;
    const Attempt& resumer = history.attempts[event.attempt];
    const RewindEvent rewind = RewindEvent::decode(event.body);
    const RewoundRanges covered = covered_by(history, resumer, rewind);
    add_replays(history, resumer.launch_order, rewind.from, covered, saves);
    std::set<std::uint64_t>& in_effect = history.rewinds[event.attempt];
    // A sidecar may already say that the rewind took effect, through points that were left out.
    if (!in_effect.contains(event.number) &&
        (covered.empty() || !takes_effect(history, event, covered, rewind.step)))
      continue;
    in_effect.insert(event.number);
    for (const auto& [attempt, rule] : covered) {
      history.rewound_ranges[attempt].push_back(rule);
      history.attempts[attempt].is_obsolete |= resumer.state == State::finished;
    }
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

History::History(SegmentSet& segments) {
  // The order matters: each step reads what the earlier ones have set.
  gather_attempts(*this, segments);
  gather_events(*this, segments);
  put_in_order(*this);
  apply_redactions(*this);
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

const Attempt* History::find_attempt(std::string_view id) const {
  const auto found = attempt_index.find(id);
  return found == attempt_index.end() ? nullptr : &attempts[found->second];
}

}  // namespace waypost::store
