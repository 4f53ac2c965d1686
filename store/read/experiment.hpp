// Where reading starts. An `Experiment` opens one experiment's folder, and joins its creation
// record, its files (segment_set.hpp) and their meaning (history.hpp). Its cursors give the points
// (series.hpp). metadata.hpp, logged_files.hpp and checkpoints.hpp build their views on top of it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/format/creation_record.hpp"
#include "store/read/history.hpp"
#include "store/read/series.hpp"

namespace waypost::store {

/// Throws `newer_format` if a later release created the experiment. It reads only
/// `experiment.json`, and ignores any other failure.
void refuse_newer_experiment(const Path& folder);

/// One experiment as it was when it was opened or last refreshed. Reading writes no data and waits
/// for no writer. Opening reads only indexes and open journals: points, output and logged files are
/// decoded when a cursor or `read` asks for them.
///
/// It is for one thread at a time, even through `const` calls, which share open files. Moving it
/// keeps pointers into its history valid.
class Experiment {
 public:
  /// With a sample, it has only those attempts. Throws `newer_format`, `not_found` and `io`. Damage
  /// does not throw, and is listed in `problems`.
  explicit Experiment(Path folder, const std::optional<RankSample>& sample = {},
                      Values values = Values::kept);

  /// Makes this equal to a newly opened experiment, reading only what is new. That ends all
  /// masking, and invalidates all cursors and pointers into the experiment. It throws as the
  /// constructor does, and then no other call may come before the next refresh.
  void refresh(const std::optional<RankSample>& sample = {});

  /// If this is a sample, adds all ranks of the last training launch, which decide the state. It
  /// has the effects of `refresh`.
  void read_last_launch();

  /// Whether the sample has left any attempt out.
  [[nodiscard]] bool is_sample() const { return segments_->is_sample(); }
  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] std::string key() const { return folder_.filename(); }
  /// If `waypost run` created the experiment, the creator is its first training attempt. If
  /// `experiment.json` is damaged, the first attempt stands in, and the token is empty. The project
  /// is that of the last edit which named one.
  [[nodiscard]] const CreationRecord& creation() const { return creation_; }
  [[nodiscard]] const History& history() const { return *history_; }
  [[nodiscard]] const std::vector<Attempt>& attempts() const { return history().attempts; }
  [[nodiscard]] const std::vector<SegmentSet::SegmentFile>& segment_files() const {
    return segments_->segment_files();
  }
  [[nodiscard]] SegmentSet& segments() const { return *segments_; }
  [[nodiscard]] State state() const { return history().status.state; }
  [[nodiscard]] std::int64_t last_seen_ms() const;
  /// Whether `waypost run` created the experiment, and no program has logged to it.
  [[nodiscard]] bool has_only_wrappers() const;
  /// Whether `waypost run` created the experiment for a program that switched tracking off, so that
  /// nothing of it may leave the store. Such an experiment exists only while the program runs, or
  /// if `waypost run` was killed.
  [[nodiscard]] bool is_disabled() const;
  /// How many records a bundle left out because they had been delivered.
  [[nodiscard]] std::uint64_t omitted_records() const;

  /// Returns a cursor over a series, which is empty if there is no such series. The experiment must
  /// not be moved or destroyed while the cursor is in use.
  SeriesCursor cursor(const SeriesKey& key, SeriesCursor::Skip skip = {});
  /// Calls `use(point)` for every point of a series, including the hidden ones.
  template <typename Use>
  void for_each_point(const SeriesKey& key, const Use& use) {
    SeriesCursor series = cursor(key);
    for (auto record = series.next(); !record.empty(); record = series.next()) {
      for (const Point& point : record) use(point);
    }
  }
  /// Returns the numbers of a series' default view, in the order of series_order.hpp.
  Curve curve(const SeriesKey& key) { return cursor(key).curve(); }
  /// Returns the text of a point that has the flag `is_text`.
  [[nodiscard]] const std::string& text_of(const Point& point) const {
    return history().texts.at(point.value);
  }
  /// Returns the events of one of `History::pages`, by number. A damaged block is named in
  /// `problems`, and its events are left out.
  [[nodiscard]] std::vector<HistoryEvent> read(const EventPage& page) const;
  /// Calls `use(event)` for each event of the group that is not among `known`, in the order of
  /// their attempts and then by number. It holds one page at a time.
  template <typename Use>
  void for_each_event(EventGroup group, const Use& use, const RecordRanges& known = {}) const {
    for (const EventPage& page : history().pages_of(group)) {
      if (page.is_within(known)) continue;
      const RangeSet& numbers = numbers_of(known, attempts()[page.attempt].id);
      for (const HistoryEvent& event : read(page)) {
        if (!numbers.contains(event.number)) use(event);
      }
    }
  }
  /// Calls `use(event)` for `History::events`, and then for the events of each group.
  template <typename Use>
  void for_each_event(const Use& use) const {
    for (const HistoryEvent& event : history().events) use(event);
    for (const EventGroup group : event_groups) for_each_event(group, use);
  }
  /// Returns the numbers of all records that the experiment has now. Passing them as `known` after
  /// a refresh gives the events that are new.
  [[nodiscard]] RecordRanges records() const;
  /// Returns the bytes that came with an event, such as output or a small file. Throws `damaged`.
  [[nodiscard]] std::string data_of(const HistoryEvent& event) const;

  /// Applies `mask` to the output, the errors and the points that are text. This changes only the
  /// view in memory, and is for store/outbound/outbound_filter.hpp.
  void mask_text(std::function<std::string(std::string)> mask);
  /// Replaces the body of every event, likewise only in memory.
  void replace_bodies(std::function<Json(const HistoryEvent&)> body_of);

  /// Messages about what is damaged or missing. The list grows as reading meets more damage.
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

 private:
  void add_problem(std::string problem) const;

  Path folder_;
  CreationRecord creation_;
  /// Both are on the heap, because others point into them.
  std::unique_ptr<SegmentSet> segments_;
  std::unique_ptr<History> history_;
  mutable std::vector<std::string> problems_;
  std::function<std::string(std::string)> mask_output_;
  std::function<Json(const HistoryEvent&)> mask_body_;
};

/// Refreshes `experiment`, or opens it if it is empty. After an exception it is empty.
Experiment& refresh_or_open(std::optional<Experiment>& experiment, const Path& folder,
                            const std::optional<RankSample>& sample = {},
                            Values values = Values::kept);

/// Returns the reasons why an answer about the experiment is incomplete: its problems, and records
/// that a bundle left out.
std::vector<std::string> gaps_of(const Experiment& experiment);

/// Throws if `gaps_of` has any reason: `io` if a file could not be read, and otherwise `damaged`.
/// The message ends with `cure`, which says how to get the part that is left.
void require_whole(const Experiment& experiment, std::string_view cure);

}  // namespace waypost::store
