// Tests the syntax of settings files. test_settings_files.py has the warnings for misspelt names.
#include "store/config/settings_syntax.hpp"

#include <catch2/catch_test_macros.hpp>

namespace waypost::test {
namespace {

TEST_CASE("a line of a settings file is split into its parts", "[unit]") {
  for (const auto& [line, parts] : std::vector<std::pair<std::string, store::IniLine>>{
           {"", {}},
           {"  # a = b", {}},
           {"; [comet]", {}},
           {" [ Comet ] # mine", {.section = "Comet"}},
           {"[unclosed", {.section = "unclosed"}},
           {"a=b", {.key = "a", .value = "b"}},
           {"a =", {.key = "a", .value = ""}},
           {"\turl : http://h/?x=1 # c ", {.key = "url", .value = "http://h/?x=1 # c"}},
           {"export\tA='b'", {.key = "A", .value = "'b'"}},
           {"exported=1", {.key = "exported", .value = "1"}},
           {"a\u00A0=\u00A0b", {.key = "a", .value = "b"}},
           {"a=caf\xE9", {.key = "a", .value = "caf\xE9"}},
           {"no sign", {.key = "no sign"}}}) {
    CAPTURE(line);
    CHECK(store::parse_ini_line(line) == parts);
  }
}

TEST_CASE("a line that is not text is skipped, and named only if it is our setting", "[unit]") {
  std::vector<std::string> warnings;
  const auto found = store::parse_settings(
      "# caf\xE9\nOTHER=\xE9\nCOMET_A=1\nCOMET_B=Jos\xE9\nCOMET_C=3", ".env", false, warnings);
  CHECK(found == std::map<std::string, std::string>{{"COMET_A", "1"}, {"COMET_C", "3"}});
  CHECK(warnings == std::vector<std::string>{"line 4 in .env is left out; this is not UTF-8 text; "
                                             "save the file as plain text in UTF-8"});
}

}  // namespace
}  // namespace waypost::test
