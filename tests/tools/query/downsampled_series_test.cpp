// What downsampling keeps of a short series, whose buckets can be worked out by hand.
#include "tools/query/downsampled_series.hpp"

#include <cmath>

#include <catch2/catch_test_macros.hpp>

#include "tests/store/scratch.hpp"

namespace waypost::test {
namespace {

struct DownsampleCase {
  query::DownsampleRequest request;
  std::vector<std::int64_t> kept_steps;
  std::uint64_t count;
};

TEST_CASE("each bucket keeps its first, lowest, highest and last point", "[unit]") {
  const Scratch scratch;
  Run run = scratch.start();
  std::int64_t step = 0;
  for (const double value : {5.0, 9.0, 4.0, 1.0, 6.0, 3.0, 3.0, std::nan(""), 4.0, -2.0, 5.0, 8.0})
    run.log({{"loss", value}}, {.step = step++});
  REQUIRE(run.end().ok());
  store::Experiment experiment(scratch.folder());
  const std::vector<DownsampleCase> cases{
      {{.buckets = 1}, {0, 1, 9, 11}, 11},
      {{.buckets = 2}, {0, 1, 3, 5, 6, 9, 11}, 11},
      {{.buckets = 6}, {0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11}, 11},
      {{.from = 2, .to = 8, .buckets = 1}, {2, 3, 4, 8}, 6},
      {{.buckets = 1, .is_only_positive = true}, {0, 1, 3, 11}, 10}};
  for (auto [request, kept_steps, count] : cases) {
    request.key = {"loss"};
    const query::DownsampledSeries series = query::downsample(experiment, request);
    std::vector<std::int64_t> steps;
    steps.reserve(series.line.samples.size());
    for (const query::Sample& sample : series.line.samples) steps.push_back(sample.step);
    CHECK(steps == kept_steps);
    CHECK(series.line.count == count);
    CHECK(series.non_finite.samples.at(0).step == 7);
  }
}

}  // namespace
}  // namespace waypost::test
