#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "store/read/history.hpp"
#include "store/read/point_visibility.hpp"

// Decoding one series, and deciding which of its points are in the default view.
namespace waypost::store {

struct Point {
  [[nodiscard]] bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
  /// Whether replacing and rewinding apply to it.
  [[nodiscard]] bool is_ordered() const { return has(has_step) && !has(steps_restart); }

  std::uint64_t record = 0;
  std::int64_t time_ms = 0;
  std::int64_t step = 0;
  double epoch = 0;
  /// With the flag `is_text`, the text's key in `History::texts`.
  double value = 0;
  /// An index into `History::attempts`.
  std::uint32_t attempt = 0;
  /// Tells apart the values of a name that one call gave twice.
  std::uint16_t repeat = 0;
  /// The layout's flags. `step` and `epoch` are 0 unless these say that they were given.
  std::uint8_t flags = 0;
  /// Replaced by a later launch, or set aside by a rewind.
  bool is_hidden = false;
};

/// Points of one attempt that are alike, column by column.
struct PointBlock {
  [[nodiscard]] bool has(std::uint8_t flag) const { return (flags & flag) != 0; }

  std::size_t attempt = 0;
  std::uint8_t flags = 0;
  bool is_hidden = false;
  std::span<const std::int64_t> records{};
  std::span<const std::int64_t> steps{};
  /// Zeros, unless they were asked for: they take longer to decode than all the rest.
  std::span<const std::int64_t> times{};
  std::span<const double> values{};
  /// Only a block of `give_as_block` has it.
  double epoch = 0;
};

/// Calls `use` with a block of that one point.
void give_as_block(const Point& point, const std::function<void(const PointBlock&)>& use);

enum class Times : std::uint8_t { left_out, decoded };

/// Goes through every point of a series once, hidden ones too, in the order of their attempts and
/// then as logged. It holds a few chunks at a time, and the steps that launches have in common.
class SeriesCursor {
 public:
  /// Says that none of a piece's points is wanted. It is not asked about a piece that may hold a
  /// hidden point, or one at the step of a hidden point.
  using Skip = std::function<bool(const ChunkRef&)>;

  /// A damaged chunk is named in `problems`, and its points are left out.
  SeriesCursor(SegmentSet& segments, const History& history, std::span<const ChunkRef> pieces,
               std::vector<std::string>& problems, Skip skip = {});

  /// The points of the next record: one, unless a call gave the name several values. Empty at the
  /// end. It lasts until the next call.
  std::span<const Point> next();

  /// Whether the series has any hidden point at all.
  [[nodiscard]] bool may_hide() const { return replacement_.may_hide(); }
  /// How many points have been returned or skipped so far.
  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] std::span<const ChunkRef> unread() const { return unread_; }
  /// Whether `for_each_block` gives the points just as they were logged.
  [[nodiscard]] bool is_in_sequence() const;

  /// Instead of `next`: the numbers of the default view, as `OrderedPoints` gives them.
  Curve curve();
  /// Instead of `next`, and many times as fast: each point once, in the order of their attempts but
  /// not quite as logged. `Skip` is asked only where that cannot count a point twice.
  void for_each_block(Times times, const std::function<void(const PointBlock&)>& use);

 private:
  template <typename Number>
  void decode(const ChunkRef& piece, std::size_t column, std::vector<Number>& into);
  /// Runs `read`, and returns false if it met damage.
  template <typename Read>
  bool tolerate(Read read);
  [[nodiscard]] bool is_next_complete() const;
  [[nodiscard]] bool skips(const ChunkRef& piece) const {
    return skip_ && !replacement_.touches(*piece.frame) && skip_(piece);
  }
  void load(const ChunkRef& piece);

  SegmentSet* segments_;
  std::span<const ChunkRef> unread_;
  std::vector<std::string>* problems_;
  Skip skip_;
  PointVisibility replacement_;
  /// Sorted, with those before `next_` already returned.
  std::vector<Point> loaded_;
  std::size_t next_ = 0;
  std::uint64_t position_ = 0;
};

}  // namespace waypost::store
