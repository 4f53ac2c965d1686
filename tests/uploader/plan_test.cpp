// Planning: which points, metadata and state are due, given an experiment and a ledger.

#include <cmath>

#include <catch2/catch_test_macros.hpp>

#include "tests/uploader/stored_experiment.hpp"
#include "uploader/comet/comet_server.hpp"
#include "uploader/plan/thinning.hpp"
#include "uploader/plan/upload_plan.hpp"

namespace waypost::test {
namespace {

using uploader::DeliveryStatus;

std::uint64_t records_in(const uploader::PointSet& points) {
  std::uint64_t count = 0;
  for (const auto& [series, attempts] : points) {
    // A range may reach back over record 1, the attempt's start, which holds no point.
    for (const auto& [attempt, records] : attempts)
      count += records.count() - (records.contains(1) ? 1 : 0);
  }
  return count;
}

/// The steps, counted from 1, that thinning keeps of `values`.
std::set<std::uint64_t> thinned_steps(const std::vector<double>& values, std::size_t points_max) {
  const StoredExperiment stored;
  stored.log_loss(1, 1, values);
  store::Experiment experiment(stored.folder());
  std::set<std::uint64_t> steps;
  const auto sampled = uploader::thin(experiment, {"loss", ""}, points_max);
  for (const auto& [attempt, record] : sampled.value_or(uploader::SampledRecords()))
    steps.insert(record - 1);
  return steps;
}

}  // namespace

TEST_CASE("points are pending until they are acknowledged", "[unit]") {
  const StoredExperiment stored;
  stored.log_loss(1, 1, {1, 2, 3, 4, 5, 6});
  store::Experiment experiment(stored.folder());
  // The ledger has the first three points in the status, and the server keeps four.
  for (const auto& [status, due, verifiable] : {std::tuple(DeliveryStatus::unsent, 6U, 4U),
                                                {DeliveryStatus::in_doubt, 6U, 4U},
                                                {DeliveryStatus::rejected, 6U, 1U},
                                                {DeliveryStatus::acknowledged, 3U, 1U}}) {
    const uploader::PendingPoints pending(experiment, with_loss({}, status, {1, 4}), 4, false);
    CHECK(pending.due_points == due);
    CHECK(records_in(pending.verifiable) == verifiable);
    CHECK(records_in(pending.past_thinning_limit) == 2);
  }
}

TEST_CASE("a resumed launch's points are duplicates, or overlap what was sent", "[unit]") {
  const StoredExperiment stored;
  stored.log_loss(1, 1, {1, 2, 3, 4});
  stored.log_loss(2, 3, {3, 40, 50});
  store::Experiment experiment(stored.folder());
  struct Row {
    std::uint64_t steps_sent, due, replaced, duplicates, overlap;
  };
  for (const Row& row : {Row{0, 5, 2, 0, 0}, {2, 3, 2, 0, 0}, {3, 2, 1, 1, 0}, {4, 2, 0, 1, 1}}) {
    CAPTURE(row.steps_sent);
    const uploader::PendingPoints pending(
        experiment, with_loss({}, DeliveryStatus::acknowledged, {1, row.steps_sent + 1}), 100,
        false);
    CHECK(pending.due_points == row.due);
    CHECK(pending.replaced_points == row.replaced);
    CHECK(records_in(pending.duplicates) == row.duplicates);
    CHECK(pending.overlap.points == row.overlap);
  }
}

TEST_CASE("thinning keeps the ends, the extremes and the first NaN", "[unit]") {
  const double nan = std::nan("");
  using Steps = std::set<std::uint64_t>;
  CHECK(thinned_steps({1, 2, 3, 4, 5, 6}, 6).empty());
  CHECK(thinned_steps({5, 5, 9, 1, 5, 0, 5, 5, 8, 5}, 6) == Steps{1, 3, 4, 6, 9, 10});
  CHECK(thinned_steps({5, 5, nan, 1, nan, 9, 5, 5, 5, 5}, 6) == Steps{1, 3, 4, 6, 10});
}

TEST_CASE("thinning a longer series picks no old point that was passed over", "[unit]") {
  std::vector<double> values;
  std::set<std::uint64_t> before;
  for (std::uint64_t size = 11; size < 80; size += 7) {
    const std::uint64_t old_size = values.size();
    while (values.size() < size) values.push_back(std::sin(static_cast<double>(values.size())));
    const std::set<std::uint64_t> now = thinned_steps(values, 10);
    CHECK(now.size() <= 10);
    for (const std::uint64_t step : now) CHECK((step > old_size || before.contains(step)));
    before = now;
  }
}

TEST_CASE("a plan is the experiment minus the ledger", "[unit]") {
  const StoredExperiment stored;
  store::BulkWriter writer = stored.launch(1);
  writer.add_number(1001, "loss", 1, {.step = 1});
  writer.add_event(1002, store::EventKind::name, {{"name", "first"}});
  writer.add_event(1003, store::EventKind::output, {{"stderr", false}}, "hello\n");
  writer.add_event(1003, store::EventKind::output, {{"stderr", false}, {"copy", true}}, "hello\n");
  writer.end(1005, State::finished);
  store::Experiment experiment(stored.folder());
  const uploader::MetadataItem name{.name = "Name", .value = "first"};
  const char* const state = uploader::ledger_key::state;

  struct Row {
    const char* rule;
    uploader::LedgerValues ledger;
    std::uint64_t details;
  };
  for (const Row& row :
       std::vector<Row>{{"the name and the state are due", {}, 2},
                        {"the name was sent", {{name.id(), name.fingerprint()}}, 1},
                        {"another name was sent", {{name.id(), "other"}}, 2},
                        {"this end was sent", {{state, "finished 1005"}}, 1},
                        {"an earlier end was sent", {{state, "finished 1004"}}, 2},
                        {"a later copy's name and state stay",
                         {{name.id(), "other"}, {uploader::ledger_key::last_trained_at, "2000"}},
                         0}}) {
    CAPTURE(row.rule);
    uploader::Report report;
    plan_upload(experiment, ledger_of_values(row.ledger), uploader::comet_traits(), {}, report);
    CHECK(report.left == uploader::UploadCounts{.points = 1, .output = 1, .details = row.details});
    CHECK(report.has_ended);
    CHECK(report.failures.empty());
  }
  CHECK(!store::is_present(stored.folder() / "uploads"));
}

}  // namespace waypost::test
