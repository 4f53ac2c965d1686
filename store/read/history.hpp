#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/format/attempt.hpp"
#include "store/format/event_kind.hpp"
#include "store/read/experiment_status.hpp"
#include "store/read/launches.hpp"
#include "store/read/segment_set.hpp"

namespace waypost::store {

/// Ranks and contexts are kept apart. An empty context means none.
struct SeriesKey {
  std::string name;
  std::string context{};
  int rank = 0;
  auto operator<=>(const SeriesKey&) const = default;
};

/// An event with its body parsed. `attempt` is an index into `History::attempts`.
struct HistoryEvent {
  std::size_t attempt = 0;
  std::uint64_t number = 0;
  std::int64_t time_ms = 0;
  EventKind kind = EventKind::unknown;
  Json body;
  const Event* stored = nullptr;
  /// The event that holds its data, and that event's file. It is `stored`, unless a `redact` event
  /// has replaced the body and the data.
  const Event* holder = nullptr;
  const SegmentSet::SegmentFile* source = nullptr;
};

/// One name's column of a frame.
struct ChunkRef {
  std::size_t attempt = 0;
  const SegmentSet::SegmentFile* source = nullptr;
  const Frame* frame = nullptr;
  std::size_t name_index = 0;
};

/// What a rewind that has taken effect sets aside of one attempt.
struct RewoundRange {
  std::uint64_t last_record = 0;
  /// Without one, every step.
  std::optional<std::int64_t> after_step;

  [[nodiscard]] bool covers(std::uint64_t record, std::int64_t step) const {
    return record <= last_record && (!after_step || step > *after_step);
  }
};

/// A resume, as it bears on one earlier attempt's points that have no step. Those that were logged
/// after the checkpoint are set aside in each series that the resumed launch logs again.
struct Replay {
  /// The order of the launch that resumed.
  std::size_t launch = 0;
  /// The attempt's last record before the checkpoint. It is empty for a rank that did not save.
  std::optional<std::uint64_t> after_record;
  std::uint64_t last_record = 0;
};

/// What the union of a catalog's records means. It points into the catalog.
struct History {
  explicit History(SegmentSet& segments);

  [[nodiscard]] bool is_set_aside(std::size_t attempt, std::uint64_t record,
                                  std::int64_t step) const;
  [[nodiscard]] const Attempt* find_attempt(std::string_view id) const;

  /// In launch order, then by rank.
  std::vector<Attempt> attempts;
  std::map<std::string, std::size_t, std::less<>> attempt_index;
  /// Each once, in the order of their attempts, then by number.
  std::vector<HistoryEvent> events;
  /// In the order of their attempts, then by first record.
  std::map<SeriesKey, std::vector<ChunkRef>> series;
  /// For each attempt.
  std::vector<std::vector<RewoundRange>> set_aside;
  std::vector<std::vector<Replay>> replays;
  /// By attempt: the numbers of its rewinds that have taken effect.
  std::map<std::size_t, std::set<std::uint64_t>> rewinds;
  /// The values of the points that are text, and the frames that stand for those points.
  std::map<double, std::string> texts;
  std::list<SegmentSet::SegmentFile> text_sources;
  /// By the first attempt of a launch that started over: the first launch that it repeats.
  std::map<std::string, std::string> restarts;
  /// The files in which a run found a secret, by their paths in the experiment's folder.
  std::set<std::string> secret_files;
  ExperimentStatus status;
  /// A sentence for each launch that did not continue from the one before it.
  std::vector<std::string> diverged_launches;
  /// Damage, and ranges of records that no file holds.
  std::vector<std::string> problems;
};

/// Whether an entry of a `params` event is one that Comet's SDK adds by itself, such as the step.
inline bool is_auto_logged(const Json& entry) {
  return entry.contains("extras") && entry.at("extras").value("source", Json()) == "auto-logged";
}

/// Whether replacing and rewinding apply to a frame's points at all.
inline bool has_ordered_steps(const Frame& frame) {
  return (frame.layout.flags & (has_step | steps_restart)) == has_step;
}

}  // namespace waypost::store
