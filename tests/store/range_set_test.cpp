// Tests sets of record numbers, by a table and against a plain set.
#include "store/base/range_set.hpp"

#include <random>
#include <set>

#include <catch2/catch_test_macros.hpp>

#include "tests/rigs/each.hpp"

namespace waypost::test {
namespace {

TEST_CASE("ranges that touch or overlap are joined, and a removal splits them", "[unit]") {
  using Ranges = std::vector<store::Range>;
  constexpr std::uint64_t top = UINT64_MAX;
  struct Case {
    Ranges added;
    Ranges removed;
    Ranges result;
  };
  for (const auto& [added, removed, result] :
       std::vector<Case>{{{{5, 6}, {1, 2}}, {}, {{1, 2}, {5, 6}}},
                         {{{5, 6}, {1, 2}, {3, 4}}, {}, {{1, 6}}},
                         {{{2, 3}, {5, 6}, {8, 9}, {1, 8}}, {}, {{1, 9}}},
                         {{{top, top}, {0, 0}}, {}, {{0, 0}, {top, top}}},
                         {{{1, 9}}, {{4, 5}}, {{1, 3}, {6, 9}}},
                         {{{1, 3}, {6, 9}}, {{3, 6}, {20, 30}}, {{1, 2}, {7, 9}}},
                         {{{1, 9}, {30, 20}}, {{5, 4}}, {{1, 9}}}}) {
    store::RangeSet set;
    for (const store::Range range : added) set.add(range);
    for (const store::Range range : removed) set.remove(range);
    CHECK(set.ranges() == result);
  }
}

TEST_CASE("a range set agrees with a set of numbers", "[unit]") {
  std::mt19937_64 random(each_seed(20));
  store::RangeSet ranges;
  std::set<std::uint64_t> model;
  for (int round = 0; round < 100; ++round) {
    const std::uint64_t first = 1 + (random() % 60);
    const store::Range range{first, first + (random() % 8)};
    const bool adds = random() % 2 == 0;
    for (std::uint64_t number = range.first; number <= range.last; ++number) {
      model.erase(number);
      if (adds) model.insert(number);
    }
    if (adds) ranges.add(range);
    if (!adds) ranges.remove(range);
    std::set<std::uint64_t> held;
    for (std::uint64_t number = 0; number < 70; ++number) {
      if (ranges.contains(number)) held.insert(number);
    }
    REQUIRE(held == model);
    REQUIRE(ranges.count() == model.size());
    REQUIRE(ranges.gaps().count() == ranges.last() - model.size());
  }
}

}  // namespace
}  // namespace waypost::test
