// The columns and conditions of `ls`, over summaries that are made in memory.
#include "tools/query/field.hpp"

#include <catch2/catch_test_macros.hpp>
#include <waypost/error.hpp>

namespace waypost::test {
namespace {

/// Two launches of a failed run. The second rank of the last launch is the one that failed.
store::Summary failed_run() {
  return {.key = "k",
          .state = State::failed,
          .error = "Traceback\nValueError: no data\n",
          .tags = {"a", "b"},
          .params = {{"amp", "true"},
                     {"enc", R"(["linear",{"d":3}])"},
                     {"lr", R"("1e-3")"},
                     {"shard", R"("007")"},
                     {"version", R"("1.10")"}},
          .metrics = {{.key = {"loss", "val"},
                       .name = "val/loss",
                       .last_step = 30,
                       .last = 2.5,
                       .minimum = 1,
                       .maximum = 4}},
          .attempts = {{.launch = 1, .host = "n1", .started_ms = 0, .last_seen_ms = 5000},
                       {.launch = 2, .host = "n2", .started_ms = 60'000, .last_seen_ms = 62'000},
                       {.launch = 2,
                        .state = State::failed,
                        .host = "n3",
                        .slurm_job = "cluster/77",
                        .started_ms = 61'000,
                        .last_seen_ms = 63'000}}};
}

TEST_CASE("each kind of field finds its value", "[unit]") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"name", "null"},       {"tags", R"("a,b")"},
      {"step", "30"},         {"duration", "8"},
      {"host", R"("n3")"},    {"run:job", R"("77")"},
      {"attempts", "3"},      {"error", R"("ValueError: no data")"},
      {"lr", "0.001"},        {"version", R"("1.10")"},
      {"param:enc.1.d", "3"}, {"loss", "2.5"},
      {"best:val/loss", "1"}, {"max:loss", "4"},
      {"last:lr", "null"},    {"unsent", R"("unknown")"}};
  for (const auto& [name, expected] : cases) {
    CAPTURE(name);
    query::Field field(name);
    field.consider(failed_run());
    CHECK(query::json_text_of(field.of(failed_run())) == expected);
  }
}

TEST_CASE("a condition compares numbers by value and text by pattern", "[unit]") {
  const std::vector<std::pair<std::string, bool>> cases{
      {"lr=0.001", true},     {"lr <= 1e-3", true},   {"lr<1e-3", false},   {"lr!=0.001", false},
      {"lr", true},           {"absent", false},      {"absent!=1", false}, {"amp=True", true},
      {"version=1.10", true}, {"version=1.1", false}, {"shard=7", false},   {"shard<8", true},
      {"enc.0=l?n*", true},   {"enc.0!=lin*", false}, {"enc.0=lin", false}, {"min:loss<2", true}};
  for (const auto& [text, expected] : cases) {
    CAPTURE(text);
    query::Condition condition(text, query::Field::Kind::param);
    condition.field().consider(failed_run());
    CHECK(condition.holds_for(failed_run()) == expected);
  }
  for (const char* malformed : {"=3", "lr<small", "run:lr", "best:temperature"}) {
    CAPTURE(malformed);
    CHECK_THROWS_AS(query::Condition(malformed, query::Field::Kind::param), Error);
  }
}

TEST_CASE("a field reports when a later experiment changes its meaning", "[unit]") {
  const store::Summary with_parameter{.params = {{"loss", "9"}}};
  query::Field field("loss");
  CHECK_FALSE(field.consider(failed_run()));
  CHECK(field.consider(with_parameter));
  CHECK(query::json_text_of(field.of(failed_run())) == "null");
}

}  // namespace
}  // namespace waypost::test
