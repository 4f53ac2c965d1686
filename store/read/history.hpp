// What the records of an experiment mean. A `History` takes the union of all segments, counts each
// record once, orders the launches, and applies redactions, rewinds and restarts. It decodes almost
// no points: series.hpp does that, from the chunks that are listed here.
//
// The constructor in history.cpp is the list of steps, and "From records to an experiment" in
// docs/internals/store-format.md states the rules. Every event is in `events` or in `pages`, so a
// new kind needs code here only if it changes an attempt or the default view. A refresh builds the
// history anew, so no step may cost more than a little for each frame, block and entry of `events`.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/format/attempt.hpp"
#include "store/format/events.hpp"
#include "store/read/experiment_status.hpp"
#include "store/read/launches.hpp"
#include "store/read/segment_set.hpp"

namespace waypost::store {

/// Names one series. Each rank and each context has its own. An empty context means none.
struct SeriesKey {
  std::string name;
  std::string context{};
  int rank = 0;
  auto operator<=>(const SeriesKey&) const = default;
};

/// An event with its body parsed. store/format/events.hpp has types that decode the body.
struct HistoryEvent {
  [[nodiscard]] const Json& body() const { return *parsed; }

  /// An index into `History::attempts`.
  std::size_t attempt = 0;
  std::uint64_t number = 0;
  std::int64_t time_ms = 0;
  EventKind kind = EventKind::unknown;
  std::shared_ptr<const Json> parsed;
  /// The event as it is stored, before any redaction.
  const Event* stored = nullptr;
  /// The event that holds the data, which is in the file `source`. It is `stored`, unless a
  /// `redact` event has replaced the body and the data.
  const Event* holder = nullptr;
  const SegmentSet::SegmentFile* source = nullptr;
  /// Owns `stored` if the event came from a block, so that a copy may outlive its page.
  std::shared_ptr<const std::vector<Event>> unpacked{};
};

/// The unit in which the events of an `EventGroup` are read: one block, or several that overlap
/// because two files hold the same records. `Experiment::read` unpacks it.
struct EventPage {
  struct Block {
    const SegmentSet::SegmentFile* source = nullptr;
    const EventBlock* block = nullptr;
  };

  /// Whether `known` has every record of the page.
  [[nodiscard]] bool is_within(const RecordRanges& known) const {
    return numbers_of(known, blocks.front().block->attempt).contains(records);
  }
  /// Whether all of it is output that a wrapper recorded too.
  [[nodiscard]] bool has_only_copies() const;

  std::size_t attempt = 0;
  /// From the first event to the last. No two pages of one group and attempt overlap.
  Range records;
  std::vector<Block> blocks;
};

/// Points to a chunk, which is one name's column in one frame.
struct ChunkRef {
  std::size_t attempt = 0;
  const SegmentSet::SegmentFile* source = nullptr;
  const Frame* frame = nullptr;
  std::size_t name_index = 0;
  /// How often the name occurs earlier in the frame.
  std::uint16_t repeat = 0;
};

/// The points and checkpoints of one attempt that a rewind sets aside: those up to `last_record`
/// whose steps are past `after_step`.
struct RewoundRange {
  std::uint64_t last_record = 0;
  /// If this is empty, every step is set aside.
  std::optional<std::int64_t> after_step;

  bool operator==(const RewoundRange&) const = default;
  [[nodiscard]] bool covers(std::uint64_t record, std::int64_t step) const {
    return record <= last_record && (!after_step || step > *after_step);
  }
};

/// What a resume means for the points without a step of one earlier attempt. Those that were logged
/// after the checkpoint are set aside, in each series that the resuming launch logs again.
struct Replay {
  /// The `launch_order` of the launch that resumed.
  std::size_t launch = 0;
  /// The record of the checkpoint, or 0 for an attempt of a later launch than the one that saved.
  /// It is empty for the other ranks of that launch, whose points only their epochs can place.
  std::optional<std::uint64_t> after_record;
  /// The attempt's last record that the resume covers.
  std::uint64_t last_record = 0;

  bool operator==(const Replay&) const = default;
};

/// The points of one block of `text` events. See text_points.hpp.
struct TextBlock {
  /// Has only the frames that stand for the points.
  SegmentSet::SegmentFile frames;
  std::map<double, std::string> texts;
  std::vector<std::string> problems;
};

/// By a key that changes with all that the block's points depend on.
using TextBlocks = std::map<std::string, std::shared_ptr<const TextBlock>>;

/// Points into its `SegmentSet`, which must outlive it.
struct History {
  /// Damage does not throw, and is listed in `problems`. An event with a valid checksum and a
  /// malformed body may throw, which is why merging inspects a package first.
  /// `known` are the text blocks of an earlier history, which need not be decoded again.
  History(SegmentSet& segments, const TextBlocks& known);

  /// Whether a rewind sets aside a point or a checkpoint with this record number and step.
  [[nodiscard]] bool is_set_aside(std::size_t attempt, std::uint64_t record,
                                  std::int64_t step) const;
  /// Returns null if this copy has no record of the attempt.
  [[nodiscard]] const Attempt* find_attempt(std::string_view id) const;

  /// In the order of their attempts and then by number.
  [[nodiscard]] const std::vector<EventPage>& pages_of(EventGroup group) const {
    return pages.at(static_cast<std::size_t>(group));
  }
  /// Gives the event the body and the data that a `redact` event has for it, if there is one.
  void apply_redaction(HistoryEvent& event) const;

  /// In launch order, and within a launch by rank.
  std::vector<Attempt> attempts;
  /// Each attempt's place in `attempts`, by its id.
  std::map<std::string, std::size_t, std::less<>> attempt_index;
  /// Every event that has no `EventGroup`, once, in the order of their attempts and then by number.
  std::vector<HistoryEvent> events;
  std::array<std::vector<EventPage>, event_groups.size()> pages;
  /// The `redact` events, by the attempt's index and the number of the event that each replaces.
  std::map<std::pair<std::size_t, std::uint64_t>, const HistoryEvent*> redactions;
  /// The chunks of each series, in the order of their attempts and then by first record. Chunks
  /// overlap if two files hold the same records, which `SeriesCursor` resolves.
  std::map<SeriesKey, std::vector<ChunkRef>> series;
  /// For each attempt, what the rewinds that have taken effect set aside.
  std::vector<std::vector<RewoundRange>> rewound_ranges;
  /// For each attempt, the resumes that bear on its points without a step.
  std::vector<std::vector<Replay>> replays;
  /// For each attempt's index, the record numbers of its rewinds that have taken effect.
  std::map<std::size_t, std::set<std::uint64_t>> rewinds;
  /// The values of the points that are text, by `Point::value`. See text_points.hpp.
  std::map<double, std::string> texts;
  /// Owns the frames that stand for those points.
  TextBlocks text_blocks;
  /// For the first attempt of each launch that started over, the first launch that it repeats.
  std::map<std::string, std::string> restarts;
  /// The files in which a run found a secret, by their paths in the experiment's folder.
  std::set<std::string> secret_files;
  /// The content hashes of the logged files that `gc` has freed.
  std::set<std::string> freed_files;
  ExperimentStatus status;
  /// A message for each launch that did not continue from the one before it, or was superseded.
  std::vector<std::string> diverged_launches;
  /// A message for each damaged part, and for each attempt with records that no file holds.
  std::vector<std::string> problems;
};

/// Returns the edits in the order in which they apply, which is the same in every copy.
std::vector<EditEvent> edits_of(const History& history);

/// Whether an entry of a `params` event is one that Comet's SDK adds by itself, such as the step.
inline bool is_auto_logged(const Json& entry) {
  return entry.contains("extras") && entry.at("extras").value("source", Json()) == "auto-logged";
}

/// Whether replacing and rewinding apply to a frame's points at all.
inline bool has_ordered_steps(const Frame& frame) {
  return (frame.schema.flags & (has_step | steps_restart)) == has_step;
}

}  // namespace waypost::store
