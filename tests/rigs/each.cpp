#include "tests/rigs/each.hpp"

#include <algorithm>
#include <numeric>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "tests/rigs/repeat_line.hpp"

namespace waypost::test {
namespace {

std::size_t next_index(std::size_t count, const Here& here) {
  // Catch2 tells generators apart by name and line.
  const std::string column = std::to_string(here.column());
  return Catch::Generators::generate(column, {here.file_name(), here.line()}, [&] {
    return Catch::Generators::makeGenerators(Catch::Generators::range(std::size_t{0}, count));
  });
}

}  // namespace

std::size_t each_index(std::size_t count, Here here) {
  const std::size_t index = next_index(count, here);
  record_choice(index);
  return index;
}

std::string each_for_flag(const std::string& flag, const std::vector<std::string>& choices,
                          Here here) {
  const std::string chosen = flags().at(flag);
  if (chosen != "each" && std::ranges::count(choices, chosen) == 0)
    FAIL(flag << " is '" << chosen << "'; here it can be " << Flags(choices).dump());
  const std::vector<std::string> left = chosen == "each" ? choices : std::vector{chosen};
  const std::string& choice = left[next_index(left.size(), here)];
  record_choice_by_flag(flag, choice);
  return choice;
}

std::vector<std::uint32_t> seeds(std::uint32_t count) {
  const std::int64_t chosen = flags().at("WAYPOST_TEST_SEED");
  std::vector<std::uint32_t> all(chosen < 0 ? count : 1);
  std::iota(all.begin(), all.end(), std::max<std::int64_t>(chosen, 0));
  return all;
}

std::uint32_t each_seed(std::uint32_t count, Here here) {
  const std::vector<std::uint32_t> all = seeds(count);
  const std::uint32_t seed = all[next_index(all.size(), here)];
  record_choice_by_flag("WAYPOST_TEST_SEED", seed);
  return seed;
}

}  // namespace waypost::test
