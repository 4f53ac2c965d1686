// Which checkpoints are sent, which one is resumed from, and which may be deleted.

#include <catch2/catch_test_macros.hpp>

#include "store/gc/pruning.hpp"
#include "tests/store/scripted_attempt.hpp"

namespace waypost::test::checkpoint_cases {
namespace {

using A = ScriptedAttempt&;
using Steps = std::vector<std::int64_t>;
/// Writes two launches, of which the second may stay empty.
using Script = void (*)(A first, A second);

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

store::Experiment run_script(const Scratch& scratch, Script script) {
  ScriptedAttempt first(scratch, {.number = 1});
  ScriptedAttempt second(scratch, {.number = 2});
  script(first, second);
  return store::Experiment(scratch.folder());
}

Steps chosen_steps(const store::Experiment& experiment, store::CheckpointChoice choice) {
  Steps steps;
  for (const auto& chosen : chosen_checkpoints(experiment, choice)) steps.push_back(chosen.step);
  return steps;
}

TEST_CASE("the last and the best checkpoint are chosen among those that count", "[unit]") {
  struct Case {
    const char* name;
    Script script;
    Steps last;
    Steps best;
    Steps all;
  };
  const std::vector<Case> cases{
      {"none", [](A, A) {}, {}, {}, {}},
      {"no scores", [](A run, A) { run.save(1).save(2); }, {2}, {2}, {1, 2}},
      {"lower is better",
       [](A run, A) { run.save(1, 5).save(2, 3).save(3, 4); },
       {3},
       {2},
       {1, 2, 3}},
      {"higher is better",
       [](A run, A) { run.save(1, 5, true).save(2, 3, true); },
       {2},
       {1},
       {1, 2}},
      {"no direction",
       [](A run, A) { run.save(1, 5, {}).save(2, 3, {}).save(3, 4, {}); },
       {3},
       {1, 2},
       {1, 2, 3}},
      {"a tie", [](A run, A) { run.save(1, 3).save(2, 3); }, {2}, {1}, {1, 2}},
      {"a score of NaN",
       [](A run, A) { run.save(1, not_a_number).save(2, 3).save(3, 4); },
       {3},
       {2},
       {1, 2, 3}},
      {"a missing shard", [](A run, A) { run.save(1).save(2, {}, {}, 2); }, {1}, {1}, {1}},
      {"diverged",
       [](A run, A) { run.save(1).save(2).save(3).add(store::DivergedEvent{run.folder_at(3)}); },
       {2, 3},
       {2, 3},
       {1, 2, 3}},
      {"pruned",
       [](A run, A) { run.save(1).save(2).add(store::PruneEvent{{run.folder_at(1)}}); },
       {2},
       {2},
       {2}},
      {"pruned without a successor here",
       [](A run, A) { run.save(1).add(store::PruneEvent{{run.folder_at(1)}}); },
       {1},
       {1},
       {1}},
      {"rewound",
       [](A first, A second) { second.resume(first.save(1, 5).save(3, 1), 1).save(2, 4); },
       {2},
       {2},
       {1, 2}},
      {"superseded",
       [](A first, A second) {
         first.log(1, 9).save(9, 1);
         second.log(1, 3).save(3, 5);
       },
       {3},
       {3},
       {9, 3}},
  };
  for (const Case& one : cases) {
    INFO(one.name);
    const Scratch scratch;
    const store::Experiment experiment = run_script(scratch, one.script);
    CHECK(chosen_steps(experiment, store::CheckpointChoice::last) == one.last);
    CHECK(chosen_steps(experiment, store::CheckpointChoice::best) == one.best);
    CHECK(chosen_steps(experiment, store::CheckpointChoice::all) == one.all);
    CHECK(chosen_steps(experiment, store::CheckpointChoice::none).empty());
  }
}

TEST_CASE("a resume takes the newest intact checkpoint up to its step", "[unit]") {
  struct Case {
    const char* name;
    Script script;
    /// The step that is resumed from, with a `!` for each warning before it.
    const char* outcome;
  };
  const std::vector<Case> cases{
      {"none", [](A, A) {}, "none"},
      {"the newest", [](A run, A) { run.save(1).save(2); }, "2"},
      {"past the step", [](A run, A) { run.save(5).save(6); }, "5"},
      {"damaged", [](A run, A) { run.save(1).save(2).damage(2); }, "!1"},
      {"all damaged", [](A run, A) { run.save(1).damage(1); }, "!refused"},
      {"never completed", [](A run, A) { run.save(1, {}, {}, 2); }, "!none"},
      {"pruned but still here",
       [](A run, A) { run.save(1).save(2).damage(2).add(store::PruneEvent{{run.folder_at(1)}}); },
       "!1"},
      {"only another run's is intact",
       [](A first, A second) {
         first.log(1, 4).save(4);
         second.log(1, 3).save(3).damage(3);
       },
       "!refused"},
  };
  for (const Case& one : cases) {
    INFO(one.name);
    const Scratch scratch;
    const store::Experiment experiment = run_script(scratch, one.script);
    std::string outcome;
    try {
      const auto found =
          intact_checkpoint_up_to(experiment, 5, [&](std::string_view) { outcome += "!"; });
      outcome += found ? std::to_string(found->step) : "none";
    } catch (const Error& error) {
      outcome += error.kind() == ErrorKind::damaged ? "refused" : error.what();
    }
    CHECK(outcome == one.outcome);
  }
}

TEST_CASE("a checkpoint is pruned only behind enough sound successors", "[unit]") {
  struct Case {
    const char* name;
    Script script;
    std::size_t kept;
    /// What the second launch may prune, oldest first.
    Steps pruned;
  };
  const std::vector<Case> cases{
      {"keep one", [](A, A run) { run.save(1).save(2).save(3); }, 1, {1, 2}},
      {"keep two", [](A, A run) { run.save(1).save(2).save(3); }, 2, {1}},
      {"too few", [](A, A run) { run.save(1).save(2); }, 2, {}},
      {"the best stays", [](A, A run) { run.save(1, 1).save(2, 5).save(3, 4); }, 1, {2}},
      {"both that may be the best stay",
       [](A, A run) { run.save(1, 1, {}).save(2, 9, {}).save(3, 5, {}).save(4, 5, {}); },
       1,
       {3}},
      {"a damaged one stays", [](A, A run) { run.save(1).save(2).save(3).damage(1); }, 1, {2}},
      {"the best intact one stays",
       [](A, A run) { run.save(1, 1).save(2, 2).save(3, 3).save(4, 4).damage(1); },
       1,
       {3}},
      {"a damaged successor", [](A, A run) { run.save(1).save(2).damage(2); }, 1, {}},
      {"a diverged successor",
       [](A, A run) { run.save(1).save(2).add(store::DivergedEvent{run.folder_at(2)}); },
       1,
       {}},
      {"steps that go back", [](A, A run) { run.save(8).save(9).save(1).save(2); }, 1, {8, 1}},
      {"a resumed launch's",
       [](A first, A second) { second.resume(first.save(1), 1).save(2); },
       1,
       {1}},
      {"an unrelated launch's",
       [](A first, A second) {
         first.save(1).save(2);
         second.save(3);
       },
       1,
       {}},
  };
  for (const Case& one : cases) {
    INFO(one.name);
    const Scratch scratch;
    const store::Experiment experiment = run_script(scratch, one.script);
    const auto checkpoints = list_checkpoints(experiment);
    const auto folders = folders_to_prune(checkpoints, experiment.attempts().back(), one.kept);
    Steps pruned;
    for (const store::StoredCheckpoint& each : checkpoints) {
      if (std::ranges::count(folders, each.first().folder) > 0) pruned.push_back(each.step);
    }
    CHECK(pruned == one.pruned);
  }
}

TEST_CASE("the files of a pruned checkpoint stay unless a successor is intact", "[unit]") {
  const std::vector<std::tuple<const char*, Script, bool>> cases{
      {"an intact successor", [](A run, A) { run.save(1).save(2); }, true},
      {"a later descendant", [](A run, A) { run.save(1).save(2).save(3).damage(2); }, true},
      {"a damaged successor", [](A run, A) { run.save(1).save(2).damage(2); }, false},
      {"no successor", [](A run, A) { run.save(1); }, false},
      {"the best", [](A run, A) { run.save(1, 1).save(2, 2); }, false},
  };
  for (const auto& [name, script, may_remove] : cases) {
    INFO(name);
    const Scratch scratch;
    const store::Experiment experiment = run_script(scratch, script);
    CHECK(may_remove_pruned(list_checkpoints(experiment), 0) == may_remove);
  }
}

}  // namespace
}  // namespace waypost::test::checkpoint_cases
