#include "store/base/range_set.hpp"

#include <algorithm>

#include "store/base/check.hpp"

namespace waypost::store {
namespace {

/// Whether at least one number lies between `left` and a later `right`.
bool lies_apart_before(const Range& left, const Range& right) {
  return left.last < right.first && right.first - left.last > 1;
}

}  // namespace

void RangeSet::add(Range range) {
  if (range.first > range.last) return;
  // Records nearly always arrive in order.
  if (!ranges_.empty() && range.first > 0 && ranges_.back().last == range.first - 1) {
    ranges_.back().last = range.last;
    return;
  }
  const auto begin = std::ranges::lower_bound(ranges_, range, lies_apart_before);
  const auto end = std::upper_bound(begin, ranges_.end(), range, lies_apart_before);
  if (begin != end) {
    range = {std::min(range.first, begin->first), std::max(range.last, (end - 1)->last)};
  }
  const auto added = ranges_.insert(ranges_.erase(begin, end), range);
  WAYPOST_CHECK(added == ranges_.begin() || lies_apart_before(added[-1], *added));
  WAYPOST_CHECK(added + 1 == ranges_.end() || lies_apart_before(*added, added[1]));
}

void RangeSet::add(const RangeSet& other) {
  for (const Range& range : other.ranges_) add(range);
}

void RangeSet::remove(Range range) {
  const auto begin = std::ranges::lower_bound(ranges_, range.first, {}, &Range::last);
  const auto end = std::ranges::upper_bound(begin, ranges_.end(), range.last, {}, &Range::first);
  if (begin == end || range.first > range.last) return;
  const Range touched{begin->first, (end - 1)->last};
  auto place = ranges_.erase(begin, end);
  if (touched.last > range.last) place = ranges_.insert(place, {range.last + 1, touched.last});
  if (touched.first < range.first) ranges_.insert(place, {touched.first, range.first - 1});
}

void RangeSet::remove(const RangeSet& other) {
  for (const Range& range : other.ranges_) remove(range);
}

bool RangeSet::contains(Range range) const {
  const auto found = std::ranges::lower_bound(ranges_, range.first, {}, &Range::last);
  return found != ranges_.end() && found->first <= range.first && found->last >= range.last;
}

bool RangeSet::intersects(Range range) const {
  const auto found = std::ranges::lower_bound(ranges_, range.first, {}, &Range::last);
  return found != ranges_.end() && found->first <= range.last;
}

Range RangeSet::range_around(std::uint64_t number) const {
  const auto found = std::ranges::lower_bound(ranges_, number, {}, &Range::last);
  return found != ranges_.end() && found->first <= number ? *found : Range{number, number};
}

std::uint64_t RangeSet::count() const {
  std::uint64_t total = 0;
  for (const Range& range : ranges_) total += range.last - range.first + 1;
  return total;
}

RangeSet RangeSet::gaps() const {
  RangeSet missing;
  if (last() > 0) missing.add({1, last()});
  missing.remove(*this);
  return missing;
}

}  // namespace waypost::store
