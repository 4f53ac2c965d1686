// Sets of record numbers. Each attempt numbers its records from 1, so the records that a file
// holds, or that a server has acknowledged, are a few long ranges however many there are.
#pragma once

#include <cstdint>
#include <vector>

namespace waypost::store {

/// The numbers from `first` to `last`, both included. Adding or removing a range that runs
/// backwards changes nothing.
struct Range {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  bool operator==(const Range&) const = default;
};

/// A set of numbers, kept as sorted ranges that neither overlap nor touch. Equal sets therefore
/// have equal `ranges`. Adding the number after the highest takes constant time, and a look-up is a
/// binary search.
class RangeSet {
 public:
  void add(Range range);
  void add(const RangeSet& other);
  void remove(Range range);
  void remove(const RangeSet& other);

  /// Whether the set has every number of the range.
  [[nodiscard]] bool contains(Range range) const;
  [[nodiscard]] bool contains(std::uint64_t number) const { return contains({number, number}); }
  /// Whether the set has any number of the range.
  [[nodiscard]] bool intersects(Range range) const;
  /// Returns the set's range that holds `number`, or the range of just `number` if the set lacks
  /// it.
  [[nodiscard]] Range range_around(std::uint64_t number) const;
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  /// Returns how many numbers the set has.
  [[nodiscard]] std::uint64_t count() const;
  /// Returns the highest number, or 0 for an empty set.
  [[nodiscard]] std::uint64_t last() const { return empty() ? 0 : ranges_.back().last; }
  /// Returns the numbers from 1 to `last()` that are not in the set.
  [[nodiscard]] RangeSet gaps() const;
  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }

  bool operator==(const RangeSet&) const = default;

 private:
  std::vector<Range> ranges_;
};

}  // namespace waypost::store
