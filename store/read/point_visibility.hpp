// Decides which points of one series are hidden from the default view. A point is hidden if a
// rewind sets it aside, if a later launch logged the same step again, or if its launch is
// superseded. `History` supplies the rewinds and restarts, and `SeriesCursor` asks this class as it
// decodes. Nothing is ever deleted for being hidden.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "store/read/history.hpp"

namespace waypost::store {

/// Points into its `History`, which must outlive it.
class PointVisibility {
 public:
  /// The decoded columns of a frame that decide whether a point is hidden.
  struct Axes {
    std::vector<std::int64_t> records;
    std::vector<std::int64_t> steps;
    std::vector<double> epochs;
  };
  /// Fills in a chunk's axes. Returns false if the chunk is damaged.
  using Decode = std::function<bool(const ChunkRef&, Axes&)>;

  /// `chunks` must be all chunks of the series. Only those that go back over what an earlier launch
  /// logged are decoded, so a series that was never resumed costs no I/O.
  PointVisibility(const History& history, std::span<const ChunkRef> chunks, const Decode& decode);

  /// Returns false if no point of the series is hidden.
  [[nodiscard]] bool may_hide() const {
    return step_min_ <= step_max_ || has_superseded_ || !replayed_.empty() ||
           first_watched_steps_.size() > 1;
  }
  /// Returns false if no point of the frame is hidden, so that callers can skip `hides`.
  [[nodiscard]] bool touches(const Frame& frame) const {
    if (has_superseded_ && history_->find_attempt(frame.attempt)->is_superseded) return true;
    if ((frame.schema.flags & has_step) == 0) return !replayed_.empty();
    if (!has_ordered_steps(frame)) return first_watched_steps_.size() > 1;
    return frame.step_min <= step_max_ && frame.step_max >= step_min_;
  }
  /// Whether the point in `row` is hidden. Call it only for a chunk whose frame `touches` accepts.
  [[nodiscard]] bool hides(const ChunkRef& chunk, const Axes& axes, std::size_t row) const;

 private:
  /// A point's step, role, flags and the bits of its epoch. Of the points at one place, only those
  /// of the last launch stay.
  using Place = std::tuple<std::int64_t, Role, std::uint8_t, std::uint64_t>;

  [[nodiscard]] Place place_of(const ChunkRef& chunk, const Axes& axes, std::size_t row) const;
  [[nodiscard]] bool is_set_aside(const ChunkRef& chunk, const Axes& axes, std::size_t row) const;
  /// Widens the hidden steps by what rewinds set aside of the chunk, and returns the highest step
  /// that may remain of it.
  std::optional<std::int64_t> last_step_left(const ChunkRef& chunk);
  /// Records the places up to `step_max` at which the chunk may replace earlier points.
  void add_successors(const ChunkRef& chunk, const Axes& axes, std::int64_t step_max);
  void add_replays(std::span<const ChunkRef> chunks, const Decode& decode);
  [[nodiscard]] bool is_replayed(const ChunkRef& chunk, const Axes& axes, std::size_t row) const;
  /// A rewind by step applies to the norms of `run.watch` if they go on from that very step, which
  /// shows that the optimizer counts as the program does.
  [[nodiscard]] bool is_rewound_norm(const ChunkRef& chunk, const Axes& axes,
                                     std::size_t row) const;
  /// Widens the range from `step_min_` to `step_max_`.
  void include(std::int64_t first_step, std::int64_t last_step);

  const History* history_;
  bool has_superseded_ = false;
  /// The launches that resumed and logged this series again without steps, each with the first
  /// epoch that it logged, if it gave one.
  std::map<std::size_t, std::optional<double>> replayed_;
  /// If `run.watch` logged this series, the first step of each launch that has it.
  std::map<std::size_t, std::int64_t> first_watched_steps_;
  /// The places that a launch filled within the steps of earlier launches, each with that launch's
  /// order. The vector is sorted.
  std::vector<std::pair<Place, std::size_t>> successors_;
  /// Every hidden point with a step lies in this range, which starts out empty.
  std::int64_t step_min_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t step_max_ = std::numeric_limits<std::int64_t>::min();
};

}  // namespace waypost::store
