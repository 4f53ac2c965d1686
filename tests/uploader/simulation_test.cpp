// The real delivery logic, ledger files and all, against a faulty server on a virtual clock.

#include <algorithm>

#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <waypost/waypost.hpp>

#include "store/base/limits.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "tests/rigs/each.hpp"
#include "tests/rigs/repeat_line.hpp"
#include "tests/uploader/simulated_comet.hpp"
#include "tests/uploader/simulated_mlflow.hpp"
#include "tests/uploader/stored_experiment.hpp"
#include "uploader/sync/experiment_sync.hpp"

namespace waypost::test {
namespace {

using namespace std::chrono_literals;
using store::concat;
using store::Path;
using uploader::Report;
using Place = SimulatedServer::Place;

constexpr std::int64_t long_series_points = 90;
constexpr std::size_t few_points_kept = 60;

/// An experiment, and what the server should hold of it.
class Subject {
 public:
  Subject() : scratch_(fast_folder()) {}

  [[nodiscard]] Run start() const {
    return waypost::start({.key = key_,
                           .mode = Mode::get_or_create,
                           .online = false,
                           .store = scratch_.path(),
                           .capture = Capture::nothing(),
                           .on_message = [](std::string_view) {}});
  }
  [[nodiscard]] Path folder() const { return scratch_.path() / key_; }

  /// Two launches, of which the second replaces some steps of the first.
  void record() {
    for (const std::int64_t first : {1, 21}) {
      Run run = start();
      run.log_params({{"first", first}, {"rate", 0.5}});
      for (std::int64_t step = first; step < first + 25; ++step) {
        log(run, "loss", "", step);
        if (step % 5 == 0) log(run, "loss", "test", step);
        if (step % 10 == 0) output += concat("step ", step, " of launch ", first, "\n");
        if (step % 10 == 0) run.log_output(concat("step ", step, " of launch ", first, "\n"));
      }
      for (std::int64_t step = 1; first > 1 && step <= long_series_points; ++step)
        log(run, "long", "", step);
      run.checkpoint(
          first, [](const Path& into) { store::File::create(into / "state").write_at(0, "1"); });
    }
  }

  /// Undoes the orderly end of a ledger whose journal had `bytes` at the moment of a kill.
  static void leave_as_killed(const Path& journal, std::string_view bytes) {
    store::remove_tree(journal);
    store::write_synced(journal, bytes);
    const Path file = journal.parent_path() / "claim.json";
    store::Json claim = store::read_document(file);
    claim.erase("checksum");
    claim["process"]["start_ticks"] = 0;
    store::remove_tree(file);
    store::write_synced(file, store::encode_document(claim));
  }

  /// The journal of the last lease, or an empty path if there is none.
  [[nodiscard]] Path ledger_journal() const {
    Path last;
    std::error_code absent;
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(folder() / store::uploads_folder, absent)) {
      if (entry.path().extension() == store::journal_suffix) last = std::max(last, entry.path());
    }
    return last;
  }

  std::set<Place> points;
  std::string output;

 private:
  void log(Run& run, const std::string& name, const std::string& context, std::int64_t step) {
    run.log({{name, 1.0 / static_cast<double>(step)}}, {.step = step, .context = context});
    points.emplace(name, context, step);
  }

  std::string key_ = std::string(32, 'a');
  store::TempFolder scratch_;
};

/// One uploader's life. Empty if it was killed, which it is after that many events.
std::optional<Report> upload(SimulatedServer& remote, const uploader::TrackingServer& server,
                             const Subject& subject, bool verifies,
                             int events = std::numeric_limits<int>::max()) {
  Path journal;
  std::string bytes;
  {
    uploader::Client client(remote, server.host(), 60s);
    uploader::ExperimentSync sync(client, server, subject.folder(), {.verifies = verifies});
    const uploader::Task<Report> task = sync.deliver();
    for (task.start(); !task.is_done() && events > 0; --events) {
      if (!remote.step()) FAIL("the uploader waits for nothing");
    }
    remote.forget_client();
    if (task.is_done()) return task.await_resume();
    journal = subject.ledger_journal();
    if (!journal.empty()) bytes = store::read_file(journal, store::mebibyte);
  }
  if (!journal.empty()) Subject::leave_as_killed(journal, bytes);
  return std::nullopt;
}

/// The engine is the same for both servers, so MLflow gets a quarter of the seeds, to save time.
template <typename Server>
std::uint32_t simulation_count() {
  const std::uint32_t count = flags().at("WAYPOST_TEST_SIMULATIONS");
  return std::is_same_v<Server, SimulatedMlflow> ? (count + 3) / 4 : count;
}

struct Totals {
  int kills = 0;
  int seeds_with_repeats = 0;
  int seeds_mended_by_verify = 0;
  std::set<SimulatedServer::Fault> faults;
};

class Trial {
 public:
  Trial(SimulatedServer& remote, const Subject& subject, Totals& totals)
      : remote_(&remote), subject_(&subject), server_(remote.settings()), totals_(&totals) {
    server_->limits.batch_points = 10;
    thins_ = server_->limits.points_kept == remote.points_kept;
    if (thins_) server_->limits.points_kept = remote.points_kept = few_points_kept;
    store::remove_tree(subject.folder() / store::uploads_folder);
    remote_->fault_share = std::array{0.02, 0.1, 0.3, 0.5}.at(remote_->chance() % 4);
    remote_->read_lag = std::array<Duration, 4>{0s, 1s, 4s, 40s}.at(remote_->chance() % 4);
  }

  void run() {
    for (auto lives = 1 + (remote_->chance() % 4); lives > 0; --lives) {
      const auto events = static_cast<int>(remote_->chance() % 200);
      const bool verifies = remote_->chance() % 8 == 0;
      const std::optional<Report> report = upload(*remote_, *server_, *subject_, verifies, events);
      totals_->kills += report ? 0 : 1;
      if (report && report->is_complete()) require_nothing_lost_but_dropped();
      remote_->let_pass(Duration(remote_->chance() % 3000));
    }
    remote_->fault_share = 0;
    const Report drained = upload(*remote_, *server_, *subject_, false).value();
    CAPTURE(drained.failures);
    REQUIRE(drained.is_complete());
    require_nothing_lost_but_dropped();
    require_repeats_reported(drained);
    if (!remote_->dropped.empty()) mend();
    REQUIRE(remote_->impolite_requests == 0);
    REQUIRE(remote_->runs_in_use() == 1);
    REQUIRE(remote_->assets.size() == 1);
    REQUIRE(remote_->parameters.at("first") == 21);
    REQUIRE(!remote_->alive_reports.empty());
    totals_->faults.merge(remote_->faults_met);
  }

 private:
  void require_nothing_lost_but_dropped() const {
    const auto is_lost = [&](const Place& point) {
      return !remote_->stored.contains(point) && !remote_->dropped.contains(point);
    };
    REQUIRE(std::ranges::count_if(subject_->points, is_lost) == 0);
    for (std::string_view rest = subject_->output; !rest.empty();
         rest.remove_prefix(rest.find('\n') + 1)) {
      REQUIRE(remote_->output.find(rest.substr(0, rest.find('\n') + 1)) != std::string::npos);
    }
  }

  void require_repeats_reported(const Report& report) const {
    // A hang stores up to 5 s late, and the uploader looks for 10 s.
    const bool reads_keep_up = remote_->read_lag < 5s;
    std::uint64_t repeats = 0;
    std::uint64_t avoidable = 0;
    for (const auto& [point, times] : remote_->stored) {
      const bool is_past_thinning = thins_ && std::get<0>(point) == "long" &&
                                    std::cmp_greater(std::get<2>(point), few_points_kept);
      repeats += static_cast<std::uint64_t>(times - 1);
      if (reads_keep_up && !is_past_thinning) avoidable += static_cast<std::uint64_t>(times - 1);
    }
    REQUIRE(avoidable == 0);
    REQUIRE(repeats <= report.repeated_points);
    const auto extra_lines =
        std::ranges::count(remote_->output, '\n') - std::ranges::count(subject_->output, '\n');
    REQUIRE(std::cmp_less_equal(extra_lines, reads_keep_up ? 0 : report.repeated_output));
    totals_->seeds_with_repeats += repeats > 0 ? 1 : 0;
  }

  void mend() {
    const std::size_t before = remote_->stored.size();
    remote_->let_pass(1min);
    Report report = upload(*remote_, *server_, *subject_, true).value();
    if (!report.is_complete()) {
      REQUIRE(remote_->read_lag > 10s);
      remote_->let_pass(1min);
      report = upload(*remote_, *server_, *subject_, true).value();
    }
    REQUIRE(report.is_complete());
    const auto is_lost = [&](const Place& point) {
      if (remote_->stored.contains(point)) return false;
      const auto& [name, context, step] = point;
      const auto says_unverifiable =
          [opening = uploader::describe(store::SeriesKey{name, context}) + ": unverifiable"](
              const std::string& line) { return line.starts_with(opening); };
      // Only repeats, which only late reads cause, can take the short series past thinning.
      const bool may_be_thinned = thins_ && (name == "long" || remote_->read_lag > 10s);
      return !may_be_thinned || std::ranges::none_of(report.diagnostics, says_unverifiable);
    };
    REQUIRE(std::ranges::count_if(subject_->points, is_lost) == 0);
    require_repeats_reported(report);
    totals_->seeds_mended_by_verify += remote_->stored.size() > before ? 1 : 0;
  }

  SimulatedServer* remote_;
  const Subject* subject_;
  std::unique_ptr<uploader::TrackingServer> server_;
  bool thins_ = false;
  Totals* totals_;
};

/// A watcher of one run. Its destination's id gives it a ledger of its own.
class Follower {
 public:
  Follower(SimulatedServer& remote, const Subject& subject, char id)
      : remote_(&remote),
        server_(remote.settings()),
        client_(remote, server_->host(), 15s),
        sync_(client_, *server_, subject.folder(), {.lease_timeout = 0s, .is_live = true}) {
    server_->id = std::string(12, id);
  }

  /// Ends when the run has ended and is delivered, or at `stop`, with a last pass unless it `dies`.
  uploader::Task<> follow(Duration start, Duration stop, bool dies) {
    co_await uploader::Sleep(*remote_, start);
    while (remote_->now() < stop && !(report.has_ended && report.is_complete())) {
      client_.reset(15s);
      report = co_await sync_.deliver();
      co_await uploader::Sleep(*remote_, 2s);
    }
    if (dies) co_return;
    sync_.stop_following();
    report = co_await sync_.deliver();
  }

  Report report;

 private:
  SimulatedServer* remote_;
  std::unique_ptr<uploader::TrackingServer> server_;
  uploader::Client client_;
  uploader::ExperimentSync sync_;
};

}  // namespace

TEMPLATE_TEST_CASE("two watchers with separate ledgers send each point once", "", SimulatedComet,
                   SimulatedMlflow) {
  constexpr std::int64_t last_step = 40;
  for (const std::uint32_t seed : seeds((simulation_count<TestType>() + 9) / 10)) {
    record_flag("WAYPOST_TEST_SEED", seed);
    const Subject subject;
    Run run = subject.start();
    TestType remote(seed);
    remote.fault_share = std::array{0.0, 0.05}.at(remote.chance() % 2);
    remote.read_lag = std::array<Duration, 3>{0s, 1s, 4s}.at(remote.chance() % 3);
    for (std::int64_t step = 1; step <= last_step; ++step) {
      remote.after(step * 2s, [&, step] {
        run.log({{"loss", 1}}, step);
        REQUIRE(run.flush().ok());
        if (step == last_step) run.end();
      });
    }
    const Duration first_start(remote.chance() % 3000);
    const Duration first_stop(remote.chance() % 120'000);
    const bool first_dies = remote.chance() % 2 == 0;
    const Duration second_start(remote.chance() % (remote.chance() % 2 == 0 ? 3000 : 60'000));
    Follower first(remote, subject, 'a');
    Follower second(remote, subject, 'b');
    const std::array tasks{first.follow(first_start, first_stop, first_dies),
                           second.follow(second_start, 1h, false)};
    for (const uploader::Task<>& task : tasks) task.start();
    remote.let_pass(2h);
    for (const uploader::Task<>& task : tasks) {
      REQUIRE(task.is_done());
      task.await_resume();
    }
    REQUIRE(second.report.is_complete());
    REQUIRE(remote.runs_in_use() == 1);
    // A batch that was answered 200 and dropped is for `--verify` to find.
    for (std::int64_t step = 1; step <= last_step; ++step) {
      const Place point("loss", "", step);
      CAPTURE(step);
      REQUIRE(remote.stored[point] <= 1);
      REQUIRE((remote.stored[point] == 1 || remote.dropped.contains(point)));
    }
  }
  record_flag("WAYPOST_TEST_SEED", flags().at("WAYPOST_TEST_SEED"));
}

TEMPLATE_TEST_CASE("under any faults, each point arrives once or its repeat is reported", "",
                   SimulatedComet, SimulatedMlflow) {
  Subject subject;
  subject.record();
  const std::vector<std::uint32_t> chosen = seeds(simulation_count<TestType>());
  Totals totals;
  for (const std::uint32_t seed : chosen) {
    record_flag("WAYPOST_TEST_SEED", seed);
    TestType remote(seed);
    Trial(remote, subject, totals).run();
  }
  record_flag("WAYPOST_TEST_SEED", flags().at("WAYPOST_TEST_SEED"));
  const std::size_t count = chosen.size();
  if (count < 100) return;
  // The seeds must have reached what they are for.
  CHECK(totals.faults.size() == SimulatedServer::fault_kinds + 1);
  CHECK(std::cmp_greater(totals.kills, count / 2));
  CHECK(std::cmp_greater(totals.seeds_with_repeats, count / 20));
  CHECK(std::cmp_greater(totals.seeds_mended_by_verify, count / 20));
}

TEMPLATE_TEST_CASE("a server that stays away is given up on in time", "", SimulatedComet,
                   SimulatedMlflow) {
  using Fault = SimulatedComet::Fault;
  Subject subject;
  subject.record();
  for (const Fault fault : {Fault::no_connection, Fault::hang, Fault::error_before_storing}) {
    for (Duration leaves_at = 0s; leaves_at < 4s; leaves_at += 150ms) {
      store::remove_tree(subject.folder() / store::uploads_folder);
      TestType remote(1);
      remote.after(leaves_at, [&] { remote.lasting_fault = fault; });
      const Report report = upload(remote, *remote.settings(), subject, false).value();
      CHECK((report.aborted || report.is_complete()));
      CHECK((leaves_at > 1s || !report.is_complete()));
      // The time for which a file's first try hangs does not count as failure.
      CHECK(remote.now() - leaves_at <= (fault == Fault::hang ? 81s : 71s));
    }
  }
}

TEST_CASE("a run that is still going is sent within Comet's rate, with heartbeats") {
  constexpr std::size_t points_a_minute = 12'000;
  const Subject subject;
  Run run = subject.start();
  for (std::int64_t step = 0; step < 30'000; ++step) run.log({{"loss", 1}}, step);
  REQUIRE(run.flush().ok());
  SimulatedComet comet(1);
  REQUIRE(upload(comet, *comet.settings(), subject, false).value().is_complete());
  const std::vector<Duration>& arrivals = comet.point_arrivals;
  REQUIRE(arrivals.size() == 30'000);
  Duration shortest = 1h;
  for (std::size_t index = points_a_minute; index < arrivals.size(); ++index) {
    shortest = std::min(shortest, arrivals[index] - arrivals[index - points_a_minute]);
  }
  CHECK(shortest >= 1min);
  CHECK(comet.now() < 130s);
  Duration last_beat{0};
  for (const auto& [time, is_alive] : comet.alive_reports) {
    CHECK(is_alive);
    CHECK(time - std::exchange(last_beat, time) < 11s);
  }
  CHECK(comet.now() - last_beat < 11s);
}

TEST_CASE("what waits for the rate goes at once when its run ends") {
  const Subject subject;
  Run run = subject.start();
  for (std::int64_t step = 0; step < 40'000; ++step) run.log({{"loss", 1}}, step);
  REQUIRE(run.flush().ok());
  SimulatedComet comet(1);
  comet.after(30s, [&] { run.end(); });
  REQUIRE(upload(comet, *comet.settings(), subject, false).value().is_complete());
  CHECK(comet.stored.size() == 40'000);
  CHECK(comet.now() < 70s);
}

}  // namespace waypost::test
