#include "store/base/range_set.hpp"

#include <random>
#include <set>

#include <catch2/catch_test_macros.hpp>

#include "tests/rigs/each.hpp"

namespace waypost::test {
namespace {

TEST_CASE("a range set agrees with a set of numbers") {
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
