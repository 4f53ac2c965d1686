// The bytes in which the index keeps a summary.
#include "store/index/summary_codec.hpp"

#include <limits>

#include <catch2/catch_test_macros.hpp>
#include <waypost/error.hpp>

namespace waypost::test {
namespace {

/// No member has its default, so one that the codec forgets shows in the JSON.
store::Summary full_summary() {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return {{},
          "key",
          "name",
          "project",
          "workspace",
          State::failed,
          "error",
          {store::Health::Kind::stalled, "reason", 15},
          {{"record", "title", "text", 16}},
          {},
          {"a", ""},
          "note",
          true,
          1,
          2,
          {{"lr", "0.1"}},
          {{{"loss", "val", 1}, "val/loss", store::Ordering::epoch, 3, 4, 5, 0.5, {}, -infinity, 6},
           {.name = "phase", .last_text = "warmup"}},
          {{7, "id", 8, Role::evaluator, 9, State::dead, "why", "host", "job", "csv", 10, 11, 12,
            13, 14}},
          {"problem"},
          std::string("\0\xff", 2)};
}

TEST_CASE("a summary survives encoding, and replaces the one it is decoded into", "[unit]") {
  store::Summary decoded;
  for (const store::Summary& summary :
       {full_summary(), store::Summary{.metrics = {{}}, .attempts = {{}}}, store::Summary()}) {
    store::decode_summary(store::encode_summary(summary), decoded);
    CHECK(store::dump(to_json(decoded)) == store::dump(to_json(summary)));
    CHECK(decoded.annotation == summary.annotation);
  }
}

TEST_CASE("a summary that is cut short anywhere is refused", "[unit]") {
  const std::string bytes = store::encode_summary(full_summary());
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    CAPTURE(size);
    store::Summary decoded;
    CHECK_THROWS_AS(store::decode_summary(bytes.substr(0, size), decoded), Error);
  }
}

}  // namespace
}  // namespace waypost::test
