// The writer with its real threads and files. writer_parts_test.cpp tests its parts without them,
// and test_outages.py, test_io_faults.py and test_kills.py test it on a disk that fails.

#include "store/write/writer.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include <catch2/catch_test_macros.hpp>

#include "store/write/sealing.hpp"
#include "tests/rigs/each.hpp"
#include "tests/store/scratch.hpp"

namespace waypost::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* attempt = "000002-t0-000000000000";

store::Writer open_writer(const Scratch& scratch, store::WriterOptions options) {
  scratch.start().end();
  return {scratch.folder(), attempt, encode_start(store::AttemptStart{.launch = attempt}),
          std::move(options)};
}

bool counts_from_zero(const Curve& curve) {
  std::vector<std::int64_t> expected(curve.steps.size());
  std::iota(expected.begin(), expected.end(), 0);
  return curve.steps == expected &&
         std::ranges::equal(curve.steps, curve.values, {},
                            [](std::int64_t step) { return static_cast<double>(step); });
}

TEST_CASE("a reader sees a growing prefix while journals are sealed and merged under it") {
  const Scratch scratch;
  const bool writes_directly =
      each_for_flag("WAYPOST_TEST_FILESYSTEM", {"local", "network"}) == "local";
  store::Writer writer =
      open_writer(scratch, {.writes_directly = writes_directly, .journal_bytes = 4096});
  constexpr std::int64_t count = 6000;
  std::atomic<std::int64_t> flushed = 0;
  const std::jthread logger([&] {
    for (std::int64_t step = 0; step < count; ++step) {
      const Metric metric("loss", step);
      writer.add_points({&metric, 1}, {.step = step});
      if (step % 100 != 0) continue;
      writer.flush(60s);
      flushed = step;
    }
    writer.close(R"({"state":"finished"})", 60s);
    flushed = count;
  });
  for (std::int64_t at_least = 0; at_least < count;) {
    at_least = flushed;
    store::Experiment experiment(scratch.folder());
    std::vector<std::string> databases = store::list_folder(scratch.folder());
    std::erase_if(databases, [](const std::string& name) { return !store::is_database(name); });
    if (databases.size() > 3) store::merge_databases(scratch.folder(), databases);
    const Curve curve = experiment.curve({"loss"});
    REQUIRE(experiment.problems().empty());
    REQUIRE(counts_from_zero(curve));
    REQUIRE(std::ssize(curve.steps) >= at_least);
  }
  CHECK(scratch.file(store::journal_suffix).empty());
}

TEST_CASE("a quiet writer leaves heartbeats") {
  const Scratch scratch;
  store::Writer writer = open_writer(scratch, {.writes_directly = false, .heartbeat = 1ms});
  const auto has_heartbeat = [&] {
    return !store::Experiment(scratch.folder())
                .history()
                .pages_of(store::EventGroup::heartbeats)
                .empty();
  };
  for (int tries = 0; tries < 6000 && !has_heartbeat(); ++tries) std::this_thread::sleep_for(10ms);
  CHECK(has_heartbeat());
  writer.close(R"({"state":"finished"})", 60s);
}

}  // namespace
}  // namespace waypost::test
