#pragma once

#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "store/read/experiment.hpp"

// The order in which every reader gives the points of a series, and so which of them is the last.
// Points are in the order of their steps, and those of one step are as they were logged.
namespace waypost::store {

/// What orders a series.
enum class Ordering : std::uint8_t {
  /// It has steps. A point without one counts as being at the step of the point logged before it.
  step,
  /// It has no steps, and every point has an epoch. The points are numbered from 0 in that order.
  epoch,
  /// It has neither. The points are numbered from 0 as they were logged.
  point,
};

std::string_view name_of(Ordering ordering);
Ordering ordering_of(std::span<const ChunkRef> pieces);
bool all_have_steps(std::span<const ChunkRef> pieces);

/// The default view of a series, in order. A point without a step is given the one that `Ordering`
/// describes, and keeps its flags. Only a series that was logged out of order is held in memory.
class OrderedPoints {
 public:
  /// The cursor must be at its start.
  explicit OrderedPoints(SeriesCursor cursor);

  /// Null at the end. The point lasts until the next call.
  const Point* next();

 private:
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

/// `SeriesCursor::for_each_block`, but a point without a step has the one that `OrderedPoints`
/// gives it. `skip` is used only if every point has a step of its own.
void for_each_block_with_steps(Experiment& experiment, const SeriesKey& key, Times times,
                               SeriesCursor::Skip skip,
                               const std::function<void(const PointBlock&)>& use);

/// The last and the extreme values among blocks that may come in any order.
struct SeriesStatistics {
  /// For a block of `for_each_block_with_steps`.
  void add(const PointBlock& block);
  void add_extremes(double lowest, double highest);

  std::optional<double> last{};
  /// If so, `last` is a key of `History::texts`.
  bool is_last_text = false;
  std::int64_t last_step = 0;
  std::size_t last_attempt = 0;
  std::int64_t last_record = 0;
  /// Infinities count. They are NaN only if all of the numbers are.
  std::optional<double> minimum{};
  std::optional<double> maximum{};
};

/// Why an answer about the experiment is only a part: damage, or records that a bundle left out.
std::vector<std::string> gaps_of(const Experiment& experiment);

/// Throws `damaged`, or `io` if a file could not be read, unless reading has found nothing missing.
/// The message ends with `cure`, which says how to get the part that is left.
void require_whole(const Experiment& experiment, std::string_view cure);

}  // namespace waypost::store
