// The index of series must answer as `find_series` does, from only a few of them.
#include "store/index/series_index.hpp"

#include <catch2/catch_test_macros.hpp>

#include "store/read/experiment.hpp"
#include "tests/store/scripted_attempt.hpp"

namespace waypost::test {
namespace {

TEST_CASE("an index of series finds what a search of all finds", "[unit]") {
  const Scratch scratch;
  const std::vector<std::string> names{"loss", "val/loss", "loss@val", "rank1/loss", "a/b@c", "b"};
  for (const int rank : {0, 1}) {
    ScriptedAttempt attempt(scratch, {.rank = rank});
    for (const std::string& name : names) {
      for (const char* context : {"", "val", "a"}) {
        if (name != "b" || *context != 0) attempt.log_at({.step = 1, .context = context}, name);
      }
    }
  }
  const store::Experiment experiment(scratch.folder());
  const store::SeriesIndex index(experiment.history());
  const auto outcome = [](const auto& find) {
    try {
      const store::SeriesKey key = find();
      return concat(key.name, " ", key.context, " ", key.rank);
    } catch (const Error& error) {
      return std::string(error.what());
    }
  };
  for (const std::string& name : names) {
    for (const char* before : {"", "val/", "rank1/", "rank1/a/", "x"}) {
      for (const char* after : {"", "@", "@val", "@x"}) {
        const std::string text = concat(before, name, after);
        CAPTURE(text);
        CHECK(outcome([&] { return index.find(text, {}, {}); }) ==
              outcome([&] { return store::find_series(experiment.history(), text, {}, {}); }));
        CHECK(outcome([&] { return index.find(text, "val", 1); }) ==
              outcome([&] { return store::find_series(experiment.history(), text, "val", 1); }));
      }
    }
  }
  CHECK(index.candidates("loss").size() == 6);
}

}  // namespace
}  // namespace waypost::test
