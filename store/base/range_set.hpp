#pragma once

#include <cstdint>
#include <vector>

namespace waypost::store {

/// Both ends belong to it.
struct Range {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  bool operator==(const Range&) const = default;
};

/// A set of record numbers, kept as sorted ranges that neither overlap nor touch.
class RangeSet {
 public:
  void add(Range range);
  void add(const RangeSet& other);
  void remove(Range range);
  void remove(const RangeSet& other);

  [[nodiscard]] bool contains(Range range) const;
  [[nodiscard]] bool contains(std::uint64_t number) const { return contains({number, number}); }
  /// The range that holds `number`, or else just `number`.
  [[nodiscard]] Range range_around(std::uint64_t number) const;
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] std::uint64_t count() const;
  /// The highest number, or 0.
  [[nodiscard]] std::uint64_t last() const { return empty() ? 0 : ranges_.back().last; }
  /// The numbers from 1 to `last()` that are not in the set.
  [[nodiscard]] RangeSet gaps() const;
  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }

  bool operator==(const RangeSet&) const = default;

 private:
  std::vector<Range> ranges_;
};

}  // namespace waypost::store
