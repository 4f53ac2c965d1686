// The order in which every reader gives the points of a series, and so which of them is the last.
// Points are in the order of their steps, and those of one step are as they were logged. series.hpp
// gives the points in the order of logging, and this file reorders them only where that differs.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::store {

/// What puts a series in order.
enum class Ordering : std::uint8_t {
  /// The series has steps. A point without one counts as being at the step of the point logged
  /// before it.
  step,
  /// The series has no steps, and every point has an epoch. The points are numbered from 0 in the
  /// order of their epochs.
  epoch,
  /// The series has neither. The points are numbered from 0 as they were logged.
  point,
};

std::string_view name_of(Ordering ordering);
Ordering ordering_of(std::span<const ChunkRef> chunks);
bool all_have_steps(std::span<const ChunkRef> chunks);

/// The default view of a series, in order. A point without a step is given the one that `Ordering`
/// describes, and keeps its flags. Only a series that was logged out of order is held in memory.
class OrderedPoints {
 public:
  /// The cursor must be at its start.
  explicit OrderedPoints(SeriesCursor cursor);

  /// Returns the next point, which is valid until the next call, or null at the end.
  const Point* next();

 private:
  /// Gives the visible points as they were logged, each with the last step so far if it has none.
  struct AsLogged {
    const Point* next();

    SeriesCursor cursor;
    std::span<const Point> record{};
    Point point{};
  };

  Ordering ordering_;
  AsLogged logged_;
  /// Empty if the points were logged in order.
  std::vector<Point> sorted_;
  std::size_t count_ = 0;
  Point point_;
};

/// Like `SeriesCursor::for_each_block`, but a visible point without a step has the one that
/// `OrderedPoints` gives it. `skip` is used only if every point has a step of its own. The series
/// must exist.
void for_each_block_with_steps(Experiment& experiment, const SeriesKey& key, Times times,
                               SeriesCursor::Skip skip,
                               const std::function<void(const PointBlock&)>& use);

/// Accumulates the last and the extreme values of blocks that may come in any order.
struct SeriesStatistics {
  /// Takes a block of `for_each_block_with_steps`. The caller leaves out hidden blocks.
  void add(const PointBlock& block);
  /// Takes the extremes of a chunk that was not decoded.
  void add_extremes(double lowest, double highest);

  std::optional<double> last{};
  /// If this is set, `last` is a key of `History::texts`.
  bool is_last_text = false;
  std::int64_t last_step = 0;
  std::size_t last_attempt = 0;
  std::int64_t last_record = 0;
  /// The extremes include infinities, and are NaN only if all of the numbers are.
  std::optional<double> minimum{};
  std::optional<double> maximum{};
};

}  // namespace waypost::store
