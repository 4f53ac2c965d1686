#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/format/creation_record.hpp"
#include "store/read/history.hpp"
#include "store/read/series.hpp"

namespace waypost::store {

/// Throws `newer_format` if a later release made the experiment, and reads nothing else of it.
void refuse_newer_experiment(const Path& folder);

/// One experiment as it was when it was opened. Opening writes nothing and waits for nobody.
/// For one thread at a time.
class Experiment {
 public:
  /// Damage does not throw: see `problems`. Throws `newer_format`, `not_found` and `io`.
  explicit Experiment(Path folder);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] std::string key() const { return folder_.filename(); }
  [[nodiscard]] const CreationRecord& origin() const { return origin_; }
  [[nodiscard]] const History& history() const { return view_->history; }
  [[nodiscard]] const std::vector<Attempt>& attempts() const { return history().attempts; }
  [[nodiscard]] const std::vector<SegmentSet::SegmentFile>& sources() const {
    return view_->segments.sources();
  }
  [[nodiscard]] SegmentSet& segments() const { return view_->segments; }
  [[nodiscard]] State state() const { return history().status.state; }
  [[nodiscard]] std::int64_t last_seen_ms() const;
  /// `waypost run` made it, and no program has logged to it.
  [[nodiscard]] bool has_only_wrappers() const;
  /// `waypost run` made it for a program that switched tracking off, so nothing of it is to leave.
  /// It exists only while that runs, or if `waypost run` was killed.
  [[nodiscard]] bool is_disabled() const;
  /// How many records a bundle left out because they had been delivered.
  [[nodiscard]] std::uint64_t omitted_records() const;

  /// A series that is not there is empty. The cursor must not outlive the experiment.
  SeriesCursor cursor(const SeriesKey& key, SeriesCursor::Skip skip = {});
  /// Calls `use(point)` for all of a cursor's points.
  template <typename Use>
  void for_each_point(const SeriesKey& key, const Use& use) {
    SeriesCursor series = cursor(key);
    for (auto record = series.next(); !record.empty(); record = series.next()) {
      for (const Point& point : record) use(point);
    }
  }
  Curve curve(const SeriesKey& key) { return cursor(key).curve(); }
  /// The text of a point that has the flag `is_text`.
  [[nodiscard]] const std::string& text_of(const Point& point) const {
    return history().texts.at(point.value);
  }
  /// The bytes that came with an event. Throws `damaged`.
  [[nodiscard]] std::string data_of(const HistoryEvent& event) const;

  // These two change only this view, for a reader that passes it on: see
  // store/outbound/outbound_filter.hpp.
  /// Applies `mask` to the output, the errors and the points that are text.
  void mask_text(std::function<std::string(std::string)> mask);
  void replace_bodies(const std::function<Json(const HistoryEvent&)>& body_of);

  /// What is damaged or missing, as far as reading has found so far.
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

 private:
  struct View {
    explicit View(const Path& folder) : segments(folder), history(segments) {}
    SegmentSet segments;
    History history;
  };

  Path folder_;
  CreationRecord origin_;
  std::unique_ptr<View> view_;
  std::vector<std::string> problems_;
  std::function<std::string(std::string)> mask_output_;
};

}  // namespace waypost::store
