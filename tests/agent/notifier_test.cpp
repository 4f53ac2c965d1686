// Tests that repeated warnings to the user are limited.
#include <catch2/catch_test_macros.hpp>

#include "agent/run/user_notifier.hpp"

namespace waypost::test {

TEST_CASE("repeated warnings are limited by line, by topic and in all", "[unit]") {
  std::vector<std::string> shown;
  const agent::UserNotifier notifier(
      {.on_message = [&](std::string_view line) { shown.emplace_back(line); }});
  for (const char* line : {"a", "a", "b", "c"}) notifier.warn_once("first", line, 2);
  notifier.warn_once("second", "a", 2);
  CHECK(shown == std::vector<std::string>{"a", "b", "a"});
  for (int topic = 0; topic < 1000; ++topic) notifier.warn_once(std::to_string(topic), "more");
  CHECK(shown.size() == 512);
  CHECK(shown.back() == "there are more such warnings, which are not shown");
}

}  // namespace waypost::test
