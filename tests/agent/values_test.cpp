// Tests that logged values come back unchanged, from a journal and from a sealed file.
#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <random>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "store/read/metadata.hpp"
#include "tests/rigs/each.hpp"
#include "tests/store/scratch.hpp"

namespace waypost::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Bits = std::vector<std::pair<std::int64_t, std::uint64_t>>;

Bits bits_of(const Curve& curve) {
  Bits bits;
  for (std::size_t index = 0; index < curve.steps.size(); ++index) {
    bits.emplace_back(curve.steps[index], std::bit_cast<std::uint64_t>(curve.values[index]));
  }
  return bits;
}

/// Each kind is stored in a way of its own.
double random_value(std::mt19937_64& random, std::size_t kind) {
  using Limits = std::numeric_limits<double>;
  const std::array specials{0.0,
                            -0.0,
                            Limits::infinity(),
                            -Limits::infinity(),
                            Limits::quiet_NaN(),
                            -Limits::quiet_NaN(),
                            Limits::signaling_NaN(),
                            Limits::denorm_min(),
                            Limits::max()};
  const std::array<double, 4> kinds{
      std::bit_cast<double>(random()), std::normal_distribution<float>()(random),
      specials.at(random() % specials.size()), specials.at(random() % 5)};
  return kinds.at(kind % kinds.size());
}

std::int64_t random_step(std::mt19937_64& random, std::size_t kind, std::int64_t index) {
  using Limits = std::numeric_limits<std::int64_t>;
  const std::array<std::int64_t, 4> kinds{index, static_cast<std::int64_t>(random()),
                                          Limits::max() - index,
                                          index % 2 == 0 ? Limits::min() : Limits::max()};
  return kinds.at(kind % kinds.size());
}

TEST_CASE("values, steps and names come back bit for bit, from the journal and once sealed") {
  const unsigned seed = each_seed(8);
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  const std::vector<std::string> names{"a", "损失/é", "📉 \"'\\\n;--",
                                       std::string("nul\0inside", 10),
                                       std::string(store::name_bytes_max, 'x')};
  const Scratch scratch;
  Run run = scratch.start();
  std::map<std::string, Bits> expected;
  const auto count = static_cast<std::int64_t>(1 + (random() % (3 * store::chunk_points_max)));
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t step = random_step(random, seed, index);
    std::vector<Metric> metrics;
    for (std::size_t name = 0; name < names.size(); ++name) {
      if (seed >= 4 && random() % 3 == 0) continue;
      metrics.emplace_back(names[name], random_value(random, name));
      expected[names[name]].emplace_back(step, std::bit_cast<std::uint64_t>(metrics.back().value));
    }
    run.log(metrics, step);
  }
  for (auto& [name, bits] : expected) std::ranges::stable_sort(bits, {}, &Bits::value_type::first);
  for (const bool is_sealed : {false, true}) {
    REQUIRE((is_sealed ? run.end() : run.flush()).ok());
    Reader reader = open(key, scratch.root());
    for (const auto& [name, bits] : expected) {
      const bool is_same = bits_of(reader.series(name)) == bits;
      REQUIRE(is_same);
    }
  }
}

TEST_CASE("a bad name is refused with the limit, and the call's other metrics are kept") {
  const Scratch scratch;
  Run run = scratch.start();
  const std::string too_long(store::name_bytes_max + 1, 'x');
  CHECK_THAT(run.log({{too_long, 1}, {"loss", 1}}, 1).message, ContainsSubstring("limit of 1024"));
  CHECK_THAT(run.log({{"\xFF", 1}, {"loss", 2}}, 2).message, ContainsSubstring("not UTF-8"));
  CHECK_THAT(run.log({{"", 1}, {"loss", 3}}, 3).message, ContainsSubstring("empty"));
  REQUIRE(run.end().ok());
  CHECK(open(key, scratch.root()).series("loss").values == std::vector<double>{1, 2, 3});
  CHECK_THAT(run.log({{"loss", 4}}, 4).message, ContainsSubstring("has ended"));
}

TEST_CASE("nesting and record size have stated limits") {
  const Scratch scratch;
  Run run = scratch.start();
  const auto nested = [](std::size_t levels) {
    Value value = 1;
    while (levels-- > 0) value = Value::map({{"a", value}});
    return value;
  };
  CHECK(run.log_params(nested(store::nesting_max)).ok());
  CHECK_THAT(run.log_params(nested(store::nesting_max + 1)).message,
             ContainsSubstring("64 levels"));
  CHECK_THROWS_WITH(Value::from_json(std::string(1'000'000, '[')), ContainsSubstring("64 levels"));
  CHECK_THAT(run.log_params({{"text", std::string(store::record_bytes_max, 'x')}}).message,
             ContainsSubstring("limit of 4.0 MiB"));
  REQUIRE(run.end().ok());
  CHECK(store::Metadata(store::Experiment(scratch.folder()).history()).parameters.size() == 1);
}

TEST_CASE("parameters keep their types") {
  const Scratch scratch;
  scratch.start().log_params(
      {{"rate", 0.1F},
       {"big", std::numeric_limits<std::uint64_t>::max()},
       {"nan", std::numeric_limits<double>::quiet_NaN()},
       {"model", Value::map({{"tied", true}, {"sizes", Value::list({1, "2", nullptr})}})}});
  store::Json flat;
  const store::Metadata metadata(store::Experiment(scratch.folder()).history());
  for (const auto& [name, values] : metadata.parameters) flat[name] = values.back().value;
  CHECK(flat.dump() == R"({"big":18446744073709551615,"model.sizes":[1,"2",null],)"
                       R"("model.tied":true,"nan":"NaN","rate":0.1})");
}

TEST_CASE("one parameter with a whole number is a map, and not a piece of text") {
  const Scratch scratch;
  CHECK(scratch.start().log_params({{"layers", 4}}).ok());
  const store::Metadata metadata(store::Experiment(scratch.folder()).history());
  CHECK(metadata.parameters.at("layers").back().value == 4);
}

TEST_CASE("an exception that passes a run ends it as failed, and leaves no half checkpoint") {
  const Scratch scratch;
  const auto train = [&] {
    Run run = scratch.start();
    run.checkpoint(1, [](const store::Path& folder) {
      overwrite(folder / "half", "x");
      throw std::runtime_error("out of memory");
    });
  };
  CHECK_THROWS_WITH(train(), "out of memory");
  CHECK(open(key, scratch.root()).state() == State::failed);
  CHECK(store::list_folder(scratch.folder() / store::checkpoints_folder).empty());
}

}  // namespace
}  // namespace waypost::test
