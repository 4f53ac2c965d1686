// An experiment that is kept open and refreshed must equal one that is opened anew, whatever
// happens to its files. Both must also hold exactly what was logged.
#include <list>
#include <random>

#include <catch2/catch_test_macros.hpp>

#include "store/gc/maintenance.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/text_points.hpp"
#include "store/write/bulk_writer.hpp"
#include "store/write/sealing.hpp"
#include "tests/rigs/each.hpp"
#include "tests/store/scripted_attempt.hpp"

namespace waypost::test {
namespace {

using Lines = std::multiset<std::string>;

/// A line for each point and each piece of output or file, hidden or not.
Lines contents_of(store::Experiment& experiment) {
  Lines lines;
  for (const auto& [series, chunks] : experiment.history().series) {
    experiment.for_each_point(series, [&](const store::Point& point) {
      const std::string value = point.has(store::is_text)
                                    ? experiment.text_of(point)
                                    : std::to_string(static_cast<int>(point.value));
      lines.insert(store::concat(series.name, "@", point.step, "=", value));
    });
  }
  for (const auto group : {store::EventGroup::output, store::EventGroup::files}) {
    experiment.for_each_event(
        group, [&](const store::HistoryEvent& event) { lines.insert(experiment.data_of(event)); });
  }
  return lines;
}

/// All that a reader derives beside the contents.
std::string meaning_of(store::Experiment& experiment) {
  std::string text(store::name_of(experiment.state()));
  for (const store::Attempt& attempt : experiment.attempts()) {
    text += store::concat(" ", attempt.id, store::name_of(attempt.state), attempt.last_seen_ms,
                          store::dump(to_json(attempt.records)));
  }
  for (const store::HistoryEvent& event : experiment.history().events)
    text += store::dump(event.body());
  for (const auto& [series, chunks] : experiment.history().series) {
    std::size_t in_blocks = 0;
    experiment.cursor(series).for_each_block(
        store::Times::left_out, [&](const store::PointBlock& block) {
          in_blocks += block.is_hidden ? 0 : block.steps.size();
        });
    const std::size_t shown = experiment.curve(series).steps.size();
    CHECK((series.name == "phase" ? 0 : in_blocks) == shown);
    text += store::concat(" ", series.name, in_blocks);
  }
  for (const std::string& problem : experiment.problems()) text += problem;
  return text;
}

/// Changes an experiment's files at random, and remembers what was logged.
class RandomJob {
 public:
  RandomJob(const Scratch& scratch, std::uint32_t seed) : scratch_(&scratch), random_(seed) {
    launch();
  }

  void change() {
    const int choice = below(20);
    if (choice < 13) {
      for (int calls = below(choice == 0 ? 400 : 30); calls > 0; --calls) log();
    } else if (choice < 15) {
      copy_in_mid_run();
    } else if (choice < 18) {
      if (below(2) == 0) attempts_.back().end(State::preempted);
      launch();
    } else {
      for (const auto plan : {store::plan_recovery, store::plan_compaction}) {
        for (const store::GcTask& task : plan(store::Experiment(scratch_->folder()))) task.run();
      }
    }
  }

  [[nodiscard]] store::Path journal() const { return attempts_.back().journal(); }

  Lines logged;

 private:
  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }

  void launch() {
    const int number = static_cast<int>(attempts_.size()) + 1;
    attempts_.emplace_back(*scratch_,
                           AttemptScript{.number = number, .job = "7", .restart = number});
    step_ = below(step_ + 1);
    if (number > 1) attempts_.back().rewind(*std::prev(attempts_.end(), 2), step_);
  }

  void log() {
    ScriptedAttempt& attempt = attempts_.back();
    const std::string text = store::concat(logged.size(), std::string(random_() % 1000, 'x'));
    if (const int choice = below(4); choice < 2) {
      attempt.add_raw(choice == 0 ? "output" : "file", "{}", text);
      logged.insert(text);
      return;
    }
    if (below(4) == 0) {
      const std::string phase = text.substr(0, 400);
      attempt.add_raw("text", store::dump(store::text_event("phase", phase, {.step = ++step_})),
                      "");
      logged.insert(store::concat("phase@", step_, "=", phase));
      return;
    }
    std::vector<std::string> names(1 + (random_() % 3));
    for (std::string& name : names) name = store::concat("task", below(12));
    attempt.log_names({.step = ++step_}, names);
    for (const std::string& name : names)
      logged.insert(store::concat(name, "@", step_, "=", attempts_.size()));
  }

  /// Leaves a sealed copy of the journal so far beside it, as importing a bundle does.
  void copy_in_mid_run() {
    const store::Path copy = scratch_->folder() / (attempts_.back().id() + ".copy.journal");
    overwrite(copy, bytes_of(journal()));
    store::seal_journal(copy);
  }

  const Scratch* scratch_;
  std::mt19937 random_;
  std::list<ScriptedAttempt> attempts_;
  int step_ = 0;
};

TEST_CASE("a refreshed experiment equals a fresh one") {
  const Scratch scratch;
  RandomJob job(scratch, each_seed(4));
  store::Experiment kept(scratch.folder());
  for (int round = 0; round < 40; ++round) {
    const Lines before = job.logged;
    job.change();
    // Until its refresh, it still has what it had, even if the files were merged away.
    kept.segments().close_files();
    REQUIRE(contents_of(kept) == before);
    // A refresh may also meet a record that is half written.
    const std::string whole = bytes_of(job.journal());
    overwrite(job.journal(), whole.substr(0, whole.size() - static_cast<std::size_t>(round)));
    kept.refresh();
    overwrite(job.journal(), whole);
    kept.refresh();
    store::Experiment fresh(scratch.folder());
    REQUIRE(contents_of(kept) == job.logged);
    REQUIRE(meaning_of(kept) == meaning_of(fresh));
  }
}

TEST_CASE("a refresh notices that damage has healed", "[unit]") {
  const Scratch scratch;
  ScriptedAttempt attempt(scratch, {});
  attempt.log(1, 10).end();
  const bool is_sealed = each_of({false, true});
  if (is_sealed) store::seal_journal(attempt.journal());
  const store::Path file = scratch.file(is_sealed ? store::database_suffix : store::journal_suffix);
  const std::string whole = bytes_of(file);
  overwrite(file, std::string(whole).replace(0, whole.size() / 2, whole.size() / 2, '\0'));
  store::Experiment kept(scratch.folder());
  CHECK_FALSE(kept.problems().empty());
  overwrite(file, whole);
  kept.refresh();
  CHECK(kept.problems().empty());
  CHECK(kept.curve({"loss"}).steps.size() == 10);
}

TEST_CASE("names that vary from call to call take under 12 bytes a point") {
  const Scratch scratch;
  constexpr int steps = 5000;
  std::mt19937_64 random(each_seed(1));
  std::vector<std::string> names;
  names.reserve(40);
  for (int task = 0; task < 40; ++task) names.push_back(store::concat("task", task));
  // The times are given, since those of a real clock take more room the busier the machine is.
  store::make_folders(scratch.folder());
  store::BulkWriter writer(scratch.folder(), store::new_attempt_id({.number = 1}), {}, 0);
  for (int step = 0; step < steps; ++step) {
    std::ranges::shuffle(names, random);
    std::vector<Metric> metrics;
    for (const std::string& name : std::span(names).first(9))
      metrics.emplace_back(name, std::uniform_real_distribution()(random));
    writer.add_numbers(step / 200, metrics, {.step = step});
  }
  writer.end(steps / 200, State::finished);
  CHECK(file_size(scratch.file(store::database_suffix)) < std::uintmax_t{12} * 9 * steps);
}

}  // namespace
}  // namespace waypost::test
