// Decodes the points of one series from the chunks that a `History` lists. A cursor gives every
// point once, however many files hold it, and marks those that point_visibility.hpp hides. Get one
// from `Experiment::cursor`. For the default view in the order of steps, use series_order.hpp.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "store/read/history.hpp"
#include "store/read/point_visibility.hpp"

namespace waypost::store {

/// One logged value.
struct Point {
  [[nodiscard]] bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
  /// Whether the point can be replaced or rewound by its step.
  [[nodiscard]] bool is_ordered() const { return has(has_step) && !has(steps_restart); }

  std::uint64_t record = 0;
  std::int64_t time_ms = 0;
  std::int64_t step = 0;
  double epoch = 0;
  /// With the flag `is_text`, this is the text's key in `History::texts`.
  double value = 0;
  /// An index into `History::attempts`.
  std::uint32_t attempt = 0;
  /// Tells apart the values of a name that one call gave twice.
  std::uint16_t repeat = 0;
  /// The flags of the frame's schema. `step` and `epoch` are 0 unless these say that they were
  /// given.
  std::uint8_t flags = 0;
  /// The point is not in the default view.
  bool is_hidden = false;
};

/// Points of one attempt that share their flags and visibility, column by column. The columns have
/// one length, which is never 0, and are valid only during the call that receives the block.
struct PointBlock {
  [[nodiscard]] bool has(std::uint8_t flag) const { return (flags & flag) != 0; }

  std::size_t attempt = 0;
  std::uint8_t flags = 0;
  bool is_hidden = false;
  std::span<const std::int64_t> records{};
  std::span<const std::int64_t> steps{};
  /// Meaningful only with `Times::decoded`, since times take longer to decode than all the rest.
  std::span<const std::int64_t> times{};
  std::span<const double> values{};
  /// Is set only in a block from `emit_as_block`.
  double epoch = 0;
};

/// Calls `use` with a block of that one point.
void emit_as_block(const Point& point, const std::function<void(const PointBlock&)>& use);

/// Whether a caller needs `PointBlock::times`.
enum class Times : std::uint8_t { left_out, decoded };

/// Goes through every point of a series once, hidden ones too, in the order of their attempts and
/// then as logged. It holds only a few chunks at a time, and the steps that launches have in
/// common. A copy of a cursor goes on independently from the same place.
class SeriesCursor {
 public:
  /// Returns true if none of a chunk's points is wanted, which saves decoding it. It is not asked
  /// about a chunk that may hold a hidden point, or a point at the step of a hidden one.
  using Skip = std::function<bool(const ChunkRef&)>;

  /// The segments, the history, the chunks and `problems` must outlive the cursor. A damaged chunk
  /// is named in `problems`, and its points are left out.
  SeriesCursor(SegmentSet& segments, const History& history, std::span<const ChunkRef> chunks,
               std::vector<std::string>& problems, Skip skip = {});

  /// Returns the points of the next record, which is one point unless a call gave the name several
  /// values. The span is empty at the end, and is valid until the next call.
  std::span<const Point> next();

  /// Returns false if no point of the series is hidden.
  [[nodiscard]] bool may_hide() const { return visibility_.may_hide(); }
  /// How many points have been returned or skipped so far.
  [[nodiscard]] std::uint64_t position() const { return position_; }
  /// The chunks that have not been decoded or skipped yet.
  [[nodiscard]] std::span<const ChunkRef> unread() const { return unread_; }
  /// Whether no two chunks interleave, so that `for_each_block` gives the points in the order of
  /// logging.
  [[nodiscard]] bool is_in_sequence() const;

  /// Returns the numbers of the default view, in the order of `OrderedPoints`. Call it in place of
  /// `next`, on a cursor that is at its start.
  Curve curve();
  /// Gives each point once, in the order of their attempts but not quite as logged. Call it in
  /// place of `next`; it is many times as fast. `Skip` is not asked if two files hold the same
  /// records.
  void for_each_block(Times times, const std::function<void(const PointBlock&)>& use);

 private:
  /// Runs `read`. If that meets damage, this adds it to the problems and returns false.
  template <typename Read>
  bool tolerate(Read read);
  bool decode_axes(const ChunkRef& chunk, PointVisibility::Axes& axes);
  [[nodiscard]] bool is_next_complete() const;
  [[nodiscard]] bool skips(const ChunkRef& chunk) const {
    return skip_ && !visibility_.touches(*chunk.frame) && skip_(chunk);
  }
  /// Decodes a chunk and merges its points into `loaded_`, dropping duplicates.
  void load(const ChunkRef& chunk);

  SegmentSet* segments_;
  std::span<const ChunkRef> unread_;
  std::vector<std::string>* problems_;
  Skip skip_;
  PointVisibility visibility_;
  /// Sorted by attempt and record. The points before `next_` have already been returned.
  std::vector<Point> loaded_;
  std::size_t next_ = 0;
  std::uint64_t position_ = 0;
};

}  // namespace waypost::store
