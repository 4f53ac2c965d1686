// From records to an experiment: the order of launches, the states of attempts, and the default
// view after rewinds and restarts.

#include <catch2/catch_test_macros.hpp>

#include "tests/store/scripted_attempt.hpp"

namespace waypost::test::history_cases {
namespace {

using store::concat;

constexpr std::int64_t minute_ms = 60'000;

TEST_CASE("launches are ordered by what they saw, and only then by their clocks", "[unit]") {
  struct Case {
    const char* name;
    std::vector<AttemptScript> attempts;
    /// Each attempt as `number/rank`.
    const char* order;
    std::size_t diverged = 0;
  };
  const std::vector<Case> cases{
      {"a clock that is behind",
       {{.number = 1, .time_ms = 900}, {.number = 2, .time_ms = 100}},
       "1/0 2/0 "},
      {"launches that never met",
       {{.number = 1, .time_ms = 900}, {.number = 2, .after = 0, .time_ms = 100}},
       "2/0 1/0 ",
       1},
      {"two that continue one",
       {{.number = 1, .time_ms = 500},
        {.number = 2, .time_ms = 300},
        {.number = 3, .after = 1, .time_ms = 200}},
       "1/0 3/0 2/0 ",
       1},
      {"ranks of one launch",
       {{.rank = 1, .time_ms = 100}, {.rank = 0, .time_ms = 200}, {.number = 2, .time_ms = 50}},
       "1/0 1/1 2/0 "},
      {"an evaluator goes in by its number",
       {{.number = 1, .time_ms = 100},
        {.number = 2, .role = Role::evaluator, .time_ms = 900},
        {.number = 3, .after = 1, .time_ms = 200}},
       "1/0 2/0 3/0 "},
  };
  for (const Case& one : cases) {
    INFO(one.name);
    const Scratch scratch;
    for (const AttemptScript& script : one.attempts) ScriptedAttempt(scratch, script).end();
    const store::Experiment experiment(scratch.folder());
    std::string order;
    for (const store::Attempt& each : experiment.attempts())
      order += concat(each.number, "/", each.rank, " ");
    CHECK(order == one.order);
    CHECK(experiment.history().diverged_launches.size() == one.diverged);
    CHECK(experiment.problems().empty());
  }
}

TEST_CASE("silence makes an attempt dead, but only proof makes it terminated", "[unit]") {
  const std::int64_t now = store::now_ms();
  const std::int64_t long_ago = now - (11 * minute_ms);
  store::ProcessIdentity gone = store::this_process();
  ++gone.start_ticks;
  struct Case {
    const char* name;
    AttemptScript script;
    void (*then)(ScriptedAttempt&, const Scratch&);
    State state;
    bool is_terminated;
  };
  const auto nothing = [](ScriptedAttempt&, const Scratch&) {};
  const auto requeue = [](ScriptedAttempt&, const Scratch& scratch) {
    ScriptedAttempt(scratch, {.number = 2, .job = "7", .restart = 1}).end();
  };
  const std::vector<Case> cases{
      {"recently seen", {.time_ms = now - (9 * minute_ms)}, nothing, State::running, false},
      {"silent", {.time_ms = long_ago}, nothing, State::dead, false},
      {"a slow clock",
       {.time_ms = long_ago},
       [](ScriptedAttempt& run, const Scratch&) { run.add(store::ClockEvent{11 * minute_ms}); },
       State::running,
       false},
      {"ended",
       {},
       [](ScriptedAttempt& run, const Scratch&) { run.end(State::preempted); },
       State::preempted,
       true},
      {"its process is gone", {.process = gone}, nothing, State::dead, true},
      {"requeued", {.job = "7"}, requeue, State::dead, true},
      {"another job was requeued", {.job = "8"}, requeue, State::running, false},
      {"requeued but alive",
       {.job = "7", .process = store::this_process()},
       requeue,
       State::running,
       false},
  };
  for (const Case& one : cases) {
    INFO(one.name);
    const Scratch scratch;
    ScriptedAttempt run(scratch, one.script);
    one.then(run, scratch);
    const store::Experiment experiment(scratch.folder());
    CHECK(experiment.attempts().front().state == one.state);
    CHECK(experiment.attempts().front().is_terminated == one.is_terminated);
  }
}

/// The default view of "loss", with each point as `step:launch`.
std::string view_of(store::Experiment& experiment) {
  const Curve curve = experiment.curve({"loss"});
  std::string view;
  for (std::size_t index = 0; index < curve.steps.size(); ++index)
    view += concat(curve.steps[index], ":", static_cast<int>(curve.values[index]), " ");
  return view;
}

std::string rate_of(int rate) {
  return concat(R"({"values":[{"name":"rate","path":["rate"],"value":)", rate, "}]}");
}

TEST_CASE("a second launch replaces, rewinds or supersedes the first", "[unit]") {
  using A = ScriptedAttempt&;
  struct Case {
    const char* name;
    /// The first launch has already logged the steps 1 to 4, with a rate of 1.
    void (*script)(A first, A second);
    const char* view;
    bool is_superseded = false;
  };
  const std::vector<Case> cases{
      {"going on", [](A, A second) { second.log(5, 5); }, "1:1 2:1 3:1 4:1 5:2 "},
      {"steps logged again", [](A, A second) { second.log(2, 3); }, "1:1 2:2 3:2 4:1 "},
      {"a step logged twice by one launch", [](A first, A) { first.log(4, 4); },
       "1:1 2:1 3:1 4:1 4:1 "},
      {"the same step in another epoch",
       [](A, A second) { second.log_at({.step = 4, .epoch = 1}); }, "1:1 2:1 3:1 4:1 4:2 "},
      {"steps that restart", [](A, A second) { second.log_at({.step = 4, .steps_restart = true}); },
       "1:1 2:1 3:1 4:1 4:2 "},
      {"a rewind", [](A first, A second) { second.rewind(first, 2).log(3, 3); }, "1:1 2:1 3:2 "},
      {"a rewind and then only a score",
       [](A first, A second) { second.rewind(first, 2).log_at({.step = 3}, "accuracy"); },
       "1:1 2:1 3:1 4:1 "},
      {"a rewind and then a checkpoint", [](A first, A second) { second.rewind(first, 2).save(3); },
       "1:1 2:1 "},
      {"a rewind beside a launch that goes on",
       [](A first, A second) {
         second.rewind(first, 2).log(3, 3);
         first.log(5, 5);
       },
       "1:1 2:1 3:2 5:1 "},
      {"the same, once the second has finished",
       [](A first, A second) {
         second.rewind(first, 2).log(3, 3).end();
         first.log(5, 5);
       },
       "1:1 2:1 3:2 "},
      {"starting over", [](A, A second) { second.log(1, 3); }, "1:2 2:2 3:2 ", true},
      {"a rewind to the beginning", [](A first, A second) { second.rewind(first, {}).log(1, 2); },
       "1:2 2:2 "},
      {"the same with another parameter",
       [](A first, A second) { second.add_raw("params", rate_of(2)).rewind(first, {}).log(1, 2); },
       "1:2 2:2 ", true},
      {"one corrected point", [](A, A second) { second.log(1, 1); }, "1:2 2:1 3:1 4:1 "},
      {"a baseline and then a jump", [](A, A second) { second.log(1, 1).log(5, 6); },
       "1:2 2:1 3:1 4:1 5:2 6:2 "},
  };
  for (const Case& one : cases) {
    INFO(one.name);
    const Scratch scratch;
    ScriptedAttempt first(scratch, {.number = 1});
    ScriptedAttempt second(scratch, {.number = 2});
    one.script(first.add_raw("params", rate_of(1)).log(1, 4), second);
    store::Experiment experiment(scratch.folder());
    CHECK(view_of(experiment) == one.view);
    CHECK(experiment.attempts().front().is_superseded == one.is_superseded);
    CHECK(experiment.problems().empty());
  }
}

TEST_CASE("an evaluator replaces no point of training", "[unit]") {
  const Scratch scratch;
  ScriptedAttempt(scratch, {.number = 1}).log(1, 2);
  ScriptedAttempt(scratch, {.number = 2, .role = Role::evaluator}).log(1, 2);
  store::Experiment experiment(scratch.folder());
  CHECK(view_of(experiment) == "1:1 1:2 2:1 2:2 ");
}

TEST_CASE("resuming from a superseded launch brings it back", "[unit]") {
  const Scratch scratch;
  ScriptedAttempt first(scratch, {.number = 1});
  first.log(1, 3).save(3);
  ScriptedAttempt(scratch, {.number = 2}).log(1, 5);
  ScriptedAttempt(scratch, {.number = 3}).resume(first, 3).log(4, 4);
  store::Experiment experiment(scratch.folder());
  CHECK(view_of(experiment) == "1:1 2:1 3:1 4:3 ");
}

TEST_CASE("a resume sets aside the points without a step that follow its checkpoint", "[unit]") {
  const Scratch scratch;
  ScriptedAttempt first(scratch, {.number = 1});
  first.log_at({}).save(1).log_at({}).log_at({});
  ScriptedAttempt(scratch, {.number = 2}).resume(first, 1).log_at({});
  store::Experiment experiment(scratch.folder());
  CHECK(view_of(experiment) == "0:1 1:2 ");
}

TEST_CASE("a redaction replaces the body of an earlier event", "[unit]") {
  const Scratch scratch;
  ScriptedAttempt first(scratch, {.number = 1});
  first.add(store::EndEvent{State::failed, "the password is hunter2"});
  const store::EndEvent masked{State::failed, "the password is *******"};
  ScriptedAttempt(scratch, {.number = 2}).add(store::RedactEvent{first.id(), 2, masked.encode()});
  CHECK(store::Experiment(scratch.folder()).attempts().front().error == masked.error);
}

TEST_CASE("a launch that was seen but has no records is reported", "[unit]") {
  const Scratch scratch;
  ScriptedAttempt(scratch, {.number = 2}).end();
  const store::Experiment experiment(scratch.folder());
  REQUIRE(experiment.problems().size() == 1);
  CHECK(experiment.problems().front().starts_with("all records of launch1 are missing"));
}

}  // namespace
}  // namespace waypost::test::history_cases
