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

/// Which points of one series are set aside by a rewind, replaced by a later launch, or of a launch
/// that is superseded.
class PointVisibility {
 public:
  struct Axes {
    std::vector<std::int64_t> records;
    std::vector<std::int64_t> steps;
    std::vector<double> epochs;
  };
  /// Returns false for a piece that is damaged.
  using Decode = std::function<bool(const ChunkRef&, Axes&)>;

  /// It decodes only the pieces whose steps go back into an earlier launch's.
  PointVisibility(const History& history, std::span<const ChunkRef> pieces, const Decode& decode);

  [[nodiscard]] bool may_hide() const {
    return step_min_ <= step_max_ || has_superseded_ || !replayed_.empty();
  }
  /// False if the frame has no step at which anything is hidden.
  [[nodiscard]] bool touches(const Frame& frame) const {
    if (has_superseded_ && history_->find_attempt(frame.attempt)->is_superseded) return true;
    if ((frame.layout.flags & has_step) == 0) return !replayed_.empty();
    return has_ordered_steps(frame) && frame.step_min <= step_max_ && frame.step_max >= step_min_;
  }
  /// For a piece that it `touches`.
  [[nodiscard]] bool hides(const ChunkRef& piece, const Axes& axes, std::size_t row) const;

 private:
  /// Step, role, flags and the epoch's bits: the points of one place replace each other.
  using Place = std::tuple<std::int64_t, Role, std::uint8_t, std::uint64_t>;

  [[nodiscard]] Place place_of(const ChunkRef& piece, const Axes& axes, std::size_t row) const;
  [[nodiscard]] bool is_set_aside(const ChunkRef& piece, const Axes& axes, std::size_t row) const;
  /// Notes what rewinds set aside of the piece, and returns the last step that they may leave.
  std::optional<std::int64_t> last_step_left(const ChunkRef& piece);
  void add_successors(const ChunkRef& piece, const Axes& axes, std::int64_t step_max);
  void note_replays(std::span<const ChunkRef> pieces, const Decode& decode);
  [[nodiscard]] bool is_replayed(const ChunkRef& piece, const Axes& axes, std::size_t row) const;
  void include(std::int64_t first_step, std::int64_t last_step);

  const History* history_;
  bool has_superseded_ = false;
  /// The launches that resumed and logged this series again without steps, each with the first
  /// epoch that it logged, if it gave one.
  std::map<std::size_t, std::optional<double>> replayed_;
  /// Sorted: the places that a launch filled within the steps of earlier ones, with its order.
  std::vector<std::pair<Place, std::size_t>> successors_;
  std::int64_t step_min_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t step_max_ = std::numeric_limits<std::int64_t>::min();
};

}  // namespace waypost::store
