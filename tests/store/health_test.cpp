// Whether a job that is alive counts as stalled, by the times of its records.
#include "store/read/health.hpp"

#include <numeric>

#include <catch2/catch_test_macros.hpp>

#include "tests/store/scripted_attempt.hpp"

namespace waypost::test {
namespace {

struct StallCase {
  /// The seconds between the start and the first point, and from each point to the next.
  std::vector<int> pauses;
  /// The seconds from the last point to the last heartbeat.
  int silence = 0;
  /// What else it records just before that heartbeat.
  std::string_view doing;
  std::string_view health;
};

TEST_CASE("a job has stalled when it is silent far beyond its own rhythm", "[unit]") {
  const std::vector<StallCase> cases{
      {{1, 1, 1}, 290, "", "ok"},
      {{1, 1, 1}, 310, "", "stalled"},
      {{1, 1, 1}, 310, "system metrics", "stalled"},
      {{1, 600, 1, 1}, 2300, "", "ok"},
      {{1, 600, 1, 1}, 2500, "", "stalled"},
      {{900, 1, 1}, 2500, "", "ok"},
      {{1}, 90'000, "", "ok"},
      {{1, 1, 1}, 3000, "printing", "ok"},
      {{1, 1, 1}, 4000, "printing", "stalled"},
      {{1, 1, 1}, 3000, "saving", "ok"},
      {{1, 1, 1}, 4000, "saved", "ok"},
      {{1, 1, 1}, 4000, "ending", "ok"},
  };
  for (const auto& [pauses, silence, doing, health] : cases) {
    CAPTURE(pauses, silence, doing);
    const Scratch scratch;
    const int seconds = std::accumulate(pauses.begin(), pauses.end(), silence);
    ScriptedAttempt job(scratch, {.time_ms = store::now_ms() - (std::int64_t{1000} * seconds),
                                  .process = store::this_process()});
    for (std::int64_t step = 0; const int pause : pauses) job.wait(pause).log_at({.step = ++step});
    job.wait(silence);
    if (doing == "system metrics") job.log_at({}, "sys.ram.used");
    if (doing == "printing")
      job.add_raw("output", store::dump(store::OutputEvent().encode()), "x\n");
    if (doing == "saving") store::make_folders(scratch.folder() / "checkpoints" / job.folder_at(3));
    if (doing == "saved") job.save(3);
    job.add_raw("heartbeat", "{}");
    if (doing == "ending") job.end();
    CHECK(name_of(store::health_of(store::Experiment(scratch.folder())).kind) == health);
  }
}

}  // namespace
}  // namespace waypost::test
