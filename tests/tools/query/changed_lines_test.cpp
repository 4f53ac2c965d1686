// The line diff behind `waypost diff`.
#include "tools/query/changed_lines.hpp"

#include <array>

#include <catch2/catch_test_macros.hpp>

namespace waypost::test {
namespace {

TEST_CASE("a diff has the fewest lines, numbered in their own text", "[unit]") {
  const std::vector<std::array<std::string, 3>> cases{{"a\nb\n", "a\nb\n", ""},
                                                      {"", "a\n", "+1a\n"},
                                                      {"a\nb\nc\n", "a\nx\nc\n", "-2b\n+2x\n"},
                                                      {"a\nb\nc\n", "b\nc\nd\n", "-1a\n+3d\n"},
                                                      {"a\n", "a", "-1a\n+1a"}};
  for (const auto& [before, after, expected] : cases) {
    std::string found;
    for (const query::ChangedLine& line : query::changed_lines(before, after))
      found += (line.is_added ? "+" : "-") + std::to_string(line.number) + line.text;
    CHECK(found == expected);
  }
}

}  // namespace
}  // namespace waypost::test
