// Catch2 cases that fail on purpose. Their tags hide them from an ordinary run, and
// test_repeat_lines.py runs them to check what a failure prints.

#include <cstdlib>
#include <stdexcept>

#include <catch2/catch_test_macros.hpp>

#include "store/base/check.hpp"
#include "tests/rigs/each.hpp"

namespace waypost::test {
namespace {

TEST_CASE(R"(~on purpose: it's "quoted", has [brackets], $HOME, a \ and a *)", "[.purpose]") {
  const std::uint32_t seed = each_seed(4);
  const std::string kind = each_for_flag("WAYPOST_TEST_FILESYSTEM", {"local", "network"});
  SECTION("sound") { CHECK(seed < 4); }
  SECTION(R"(it's, [a] "section")") {
    const int size = each_of({1, 2, 3});
    if (seed == 2 && kind == "network" && size == 3) FAIL("as was meant");
    CHECK(size > 0);
  }
}

TEST_CASE("on purpose: an exception", "[.purpose]") {
  SECTION("thrown") { throw std::runtime_error("as was meant"); }
  SECTION("skipped") { SKIP(); }
}

TEST_CASE("on purpose: a crash", "[.crash]") {
  if (each_of({false, true})) std::abort();
}

TEST_CASE("on purpose: a failed check, inside a handler", "[.check]") {
  const bool holds = false;
  CHECK_THROWS(WAYPOST_CHECK(holds));
}

}  // namespace
}  // namespace waypost::test
