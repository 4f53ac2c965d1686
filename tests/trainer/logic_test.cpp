// The trainer's pure logic, without LibTorch: divergence, shuffling and the table of arguments.

#include <numeric>
#include <set>

#include <catch2/catch_test_macros.hpp>

#include "trainer/base/argument_table.hpp"
#include "trainer/base/blocking_queue.hpp"
#include "trainer/base/shuffle.hpp"
#include "trainer/loop/divergence.hpp"
#include "trainer/program/setting_table.hpp"

namespace waypost::trainer {
namespace {

TEST_CASE("a divergence lasts from an exploded loss until the usual one is back", "[unit]") {
  struct Case {
    std::vector<double> losses;
    /// For each step: `.` is sound, `!` begins a divergence, and `-` is within one.
    std::string verdicts;
  };
  for (const auto& [losses, verdicts] :
       std::vector<Case>{{{4, 3, 400, 3}, "...."},
                         {{4, 401, 1e9, 5, 4, 5}, ".!--.."},
                         {{4, 500, 4, 500}, ".!.!"},
                         // A first loss near 0 counts as 1, and a negative one by its magnitude.
                         {{0.001, 100, 101}, "..!"},
                         {{-4, 400, 401}, "..!"},
                         // The climb to an explosion raises the usual loss only from 4 to 4.41.
                         {{4, 300, 390, 1000, 4.5, 4.4}, "...!-."}}) {
    TrainingState state;
    DivergenceDetector detector(state);
    std::string seen;
    for (const double loss : losses) {
      ++state.step;
      const bool begins = detector.observe(loss, state.step);
      const char continues = detector.has_diverged() ? '-' : '.';
      seen += begins ? '!' : continues;
    }
    CAPTURE(losses);
    CHECK(seen == verdicts);
  }
}

TEST_CASE("a resumed training judges losses by the first loss of its checkpoint", "[unit]") {
  TrainingState state;
  state.step = 21;
  state.first_loss = 2;
  DivergenceDetector detector(state);
  CHECK(detector.is_exploded(NAN));
  CHECK_FALSE(detector.is_exploded(200));
  CHECK(detector.observe(201, 22));
  CHECK(detector.usual_loss() == 2);
}

TEST_CASE("a shuffle is a permutation that depends on its seed", "[unit]") {
  const auto order_of = [](std::int64_t size, std::uint64_t seed) {
    std::vector<std::int64_t> order(static_cast<std::size_t>(size));
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t& index : order) index = shuffled(index, size, seed);
    return order;
  };
  for (const std::int64_t size : {1, 2, 3, 4, 15, 16, 17, 257}) {
    const std::vector<std::int64_t> order = order_of(size, 7);
    const std::set distinct(order.begin(), order.end());
    CAPTURE(size);
    CHECK(std::ssize(distinct) == size);
    CHECK(*distinct.begin() == 0);
    CHECK(*distinct.rbegin() == size - 1);
  }
  CHECK(order_of(20, 1) != order_of(20, 2));
}

TEST_CASE("the main arguments are logged under their dotted names", "[unit]") {
  const TrainingArguments arguments{.steps = 5, .seed = -3, .precision = Precision::bf16};
  CHECK(arguments_as_json(arguments, Argument::logged) == store::parse_json(R"({
      "steps": 5, "batch_size": 8, "accumulation": 1, "seed": -3, "precision": "bf16",
      "optimizer": {"learning_rate": 0.001, "warmup_steps": 0, "weight_decay": 0, "clip": 1}})"));
}

TEST_CASE("ranks must agree on the plan, but not on their devices or their logging", "[unit]") {
  const auto is_agreed = [](const TrainingArguments& other) {
    return arguments_as_json(other, Argument::agreed) == arguments_as_json({}, Argument::agreed);
  };
  CHECK(is_agreed({.device = "cuda:1", .optimize = false, .log_every = 1}));
  CHECK_FALSE(is_agreed({.steps = 1}));
  CHECK_FALSE(is_agreed({.optimizer = {.decay = Decay::cosine}}));
  CHECK_FALSE(is_agreed({.eval = {.best_metric = "accuracy"}}));
  CHECK_FALSE(is_agreed({.checkpoint = {.loads_best_at_end = true}}));
}

TEST_CASE("a setting for an enum takes its names in any case, and refuses others", "[unit]") {
  Decay decay = Decay::linear;
  SettingTable table;
  table.add_enum("optimizer.decay", decay, choices_of(decay));
  for (const auto& [name, value] : {std::pair("constant", Decay::constant),
                                    {"Linear", Decay::linear},
                                    {"COSINE", Decay::cosine}}) {
    table.read_override(std::string("optimizer.decay=") + name);
    CHECK(decay == value);
  }
  CHECK_THROWS_AS(table.read_override("optimizer.decay=step"), Error);
  CHECK(table.overrides() == std::vector<std::string>{"optimizer.decay=cosine"});
}

TEST_CASE("a closed queue gives up its items in order, and makes nobody wait", "[unit]") {
  BlockingQueue<int> queue;
  queue.push(1);
  CHECK(queue.wait_for_room(2));
  queue.push(2);
  queue.close();
  CHECK_FALSE(queue.wait_for_room(2));
  CHECK(queue.pop() == 1);
  CHECK(queue.pop() == 2);
  CHECK_FALSE(queue.pop().has_value());
}

}  // namespace
}  // namespace waypost::trainer
