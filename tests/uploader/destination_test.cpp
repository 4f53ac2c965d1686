// Drives the real delivery logic against a destination that is not Comet, and that speaks no HTTP.
// It shows that `Destination` is all that a new server needs, and is a small example of one.

#include <catch2/catch_test_macros.hpp>

#include "store/read/metadata.hpp"
#include "tests/uploader/simulated_comet.hpp"
#include "tests/uploader/stored_experiment.hpp"
#include "uploader/sync/experiment_sync.hpp"

namespace waypost::test {
namespace {

using uploader::MetadataItem;
using uploader::RequestResult;
using uploader::Task;

/// What the server holds of one run.
struct MemoryRun {
  bool exists = false;
  std::map<store::SeriesKey, std::vector<uploader::RemoteSeries::Entry>> series;
  std::map<std::string, store::Json> metadata;
  std::string output;
  uploader::RemoteFiles files;
  std::optional<State> end;
  std::size_t largest_metadata_batch = 0;
  int point_batches = 0;
  /// The batch of points, counted from 1, of which only one point is stored, with no reply.
  int broken_batch = 0;
};

template <typename Value>
Task<Value> at_once(Value value) {
  co_return value;
}

Task<RequestResult> accepted_at_once() {
  return at_once(RequestResult{.outcome = RequestResult::Outcome::accepted});
}

class MemoryDestination final : public uploader::Destination {
 public:
  explicit MemoryDestination(MemoryRun& run) : run_(&run) {}

  Task<uploader::RunLookup> look_up() override {
    const RequestResult absent{.outcome = RequestResult::Outcome::refused, .status = 404};
    const RequestResult found{.outcome = RequestResult::Outcome::accepted};
    return at_once(uploader::RunLookup{run_->exists ? found : absent});
  }
  Task<uploader::RunCreation> create(uploader::NewRun /*run*/) override {
    REQUIRE(!std::exchange(run_->exists, true));
    return at_once(uploader::RunCreation{{.outcome = RequestResult::Outcome::accepted}});
  }
  Task<RequestResult> join() override { return accepted_at_once(); }
  [[nodiscard]] const uploader::RemoteRunInfo& info() const override { return info_; }

  Task<RequestResult> send_points(uploader::PointBatch batch,
                                  const store::Experiment& /*experiment*/) override {
    const bool breaks = ++run_->point_batches == run_->broken_batch;
    for (const auto& [series, points] : batch) {
      for (const store::Point& point : points) {
        run_->series[series].push_back(
            {.step = point.step, .time_ms = point.time_ms, .value = point.value});
        if (breaks) co_return RequestResult{.outcome = RequestResult::Outcome::unknown};
      }
    }
    co_return co_await accepted_at_once();
  }
  Task<RequestResult> send_output(const std::vector<uploader::OutputLine>& lines,
                                  std::string /*context*/) override {
    for (const uploader::OutputLine& line : lines) run_->output += line.text;
    return accepted_at_once();
  }
  Task<RequestResult> send_metadata(std::span<const MetadataItem> items) override {
    run_->largest_metadata_batch = std::max(run_->largest_metadata_batch, items.size());
    for (const MetadataItem& item : items) run_->metadata[item.name] = item.value;
    return accepted_at_once();
  }
  Task<RequestResult> send_file(const uploader::OutgoingFile& file,
                                const uploader::FileObserver& /*observer*/) override {
    run_->files[file.asset.label.id] = {file.asset.label.name, file.bytes.size()};
    return accepted_at_once();
  }
  Task<RequestResult> send_heartbeat(bool /*is_offline*/) override {
    run_->end.reset();
    return accepted_at_once();
  }
  Task<RequestResult> send_end(const uploader::RunEnd& end, bool /*is_offline*/) override {
    run_->end = end.state;
    return accepted_at_once();
  }

  Task<uploader::RemoteSeries> read_series(store::SeriesKey series) override {
    return at_once(
        uploader::RemoteSeries(run_->series[series], true, [](std::string text) { return text; }));
  }
  Task<std::optional<std::string>> read_output() override {
    return at_once(std::optional(run_->output));
  }
  Task<std::optional<uploader::RemoteFiles>> read_files() override {
    return at_once(std::optional(run_->files));
  }
  Task<std::string> read_other(std::string name) override {
    return at_once(run_->metadata.contains(name) ? run_->metadata.at(name).get<std::string>() : "");
  }
  Task<std::vector<std::optional<bool>>> find_metadata(
      std::span<const MetadataItem> items) override {
    std::vector<std::optional<bool>> found;
    for (const MetadataItem& item : items) found.emplace_back(run_->metadata.contains(item.name));
    return at_once(found);
  }

 private:
  MemoryRun* run_;
  uploader::RemoteRunInfo info_{.web_address = "memory:run", .file_bytes_max = 100};
};

/// Unlike Comet, it joins nested names with dots, takes only parameters, and has small batches.
struct MemoryServer : uploader::TrackingServer {
  explicit MemoryServer(MemoryRun& held) : run(&held) {
    name = "Memory";
    id = std::string(12, '0');
    limits = {.batch_points = 4, .batch_parameters = 2};
    metadata_items = [](const store::Experiment& experiment) {
      const store::Metadata metadata(experiment.history());
      std::vector<MetadataItem> items;
      items.reserve(metadata.parameters.size());
      for (const auto& [dotted, values] : metadata.parameters)
        items.push_back({MetadataItem::Kind::parameter, dotted, values.back().value});
      return items;
    };
  }

  [[nodiscard]] std::unique_ptr<uploader::Destination> destination(
      uploader::Client& /*client*/, std::string /*key*/) const override {
    return std::make_unique<MemoryDestination>(*run);
  }
  [[nodiscard]] uploader::Host host() const override {
    return {"memory", uploader::classify_reply};
  }

  MemoryRun* run;
};

/// Ten points, three parameters, a line of output, and a file of `file_bytes`.
void record_for_memory(const StoredExperiment& stored, std::size_t file_bytes) {
  store::BulkWriter writer = stored.launch(1);
  for (int step = 1; step <= 10; ++step)
    writer.add_number(1000 + step, "loss", step, {.step = step});
  for (const std::string name : {"a", "b", "c"}) {
    const store::Json parameter{{"name", "net." + name},
                                {"path", {"net", name}},
                                {"value", 1},
                                {"extras", store::Json::object()}};
    writer.add_event(1011, store::EventKind::params, {{"values", store::Json::array({parameter})}});
  }
  writer.add_event(1012, store::EventKind::output, {{"stderr", false}}, "hello\n");
  const store::FileEvent file =
      store::store_file(writer.folder(), writer.attempt(), {.name = "a.bin"},
                        [&](const store::BlockSink& take) { take(std::string(file_bytes, 'x')); });
  writer.add_event(1013, store::EventKind::file, file.body, file.data);
  writer.end(1014, State::finished);
}

uploader::Report deliver_to(MemoryRun& run, const StoredExperiment& stored,
                            const uploader::DeliveryOptions& options = {}) {
  // The simulated network serves only as a clock here.
  SimulatedComet clock(1);
  const MemoryServer server(run);
  uploader::Client client(clock, server.host(), std::chrono::seconds(60));
  uploader::ExperimentSync sync(client, server, stored.folder(), options);
  const Task<uploader::Report> task = sync.deliver();
  for (task.start(); !task.is_done();) REQUIRE(clock.step());
  CHECK(clock.faults_met.empty());  // Any request would have left its fault there, or `none`.
  return task.await_resume();
}

void check_holds_each_thing_once(MemoryRun& run) {
  std::multiset<double> steps;
  for (const auto& entry : run.series[{"loss", ""}]) steps.insert(entry.step.value());
  CHECK(steps == std::multiset<double>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  CHECK(run.output == "hello\n");
  CHECK(run.files.size() == 1);
  CHECK(run.metadata.at("net.c") == 1);
  CHECK(run.end == State::finished);
}

TEST_CASE("a secret in a parameter's context is masked before it is sent", "[unit]") {
  const auto redactor = std::make_shared<store::Redactor>();
  redactor->add_secret("0a1b2c3d4e5f6a7b");
  uploader::MetadataItem item;
  item.extras = {{"context", "0a1b2c3d4e5f6a7b"}};
  CHECK(item.redacted(store::OutboundFilter(redactor)).extras.at("context") == "****************");
}

}  // namespace

TEST_CASE("another destination gets everything once, in its own batches", "[unit]") {
  const StoredExperiment stored;
  record_for_memory(stored, 5);
  MemoryRun run;
  const uploader::Report report = deliver_to(run, stored);
  REQUIRE(report.is_complete());
  CHECK(report.web_address == "memory:run");
  CHECK(run.point_batches == 3);
  CHECK(run.largest_metadata_batch == 2);
  check_holds_each_thing_once(run);

  SECTION("a second upload sends nothing") {
    CHECK(deliver_to(run, stored).acknowledged.is_empty());
  }
  SECTION("an upload without the ledger finds what is there") {
    store::remove_tree(stored.folder() / "uploads");
    CHECK(deliver_to(run, stored).is_complete());
  }
  SECTION("a verification sends what the server has lost") {
    run.series[{"loss", ""}].pop_back();
    run.files.clear();
    run.metadata.erase("net.c");
    CHECK(deliver_to(run, stored, {.verifies = true}).is_complete());
  }
  check_holds_each_thing_once(run);
}

TEST_CASE("another destination's partly stored batch is settled by reading back", "[unit]") {
  const StoredExperiment stored;
  record_for_memory(stored, 5);
  MemoryRun run;
  run.broken_batch = 2;
  const uploader::Report report = deliver_to(run, stored);
  CHECK(report.is_complete());
  CHECK(report.repeated_points == 3);
  check_holds_each_thing_once(run);
}

TEST_CASE("a failure names the destination that it is about", "[unit]") {
  const StoredExperiment stored;
  record_for_memory(stored, 101);
  MemoryRun run;
  const uploader::Report report = deliver_to(run, stored);
  REQUIRE(report.failures.size() == 1);
  CHECK(report.failures[0].starts_with("the file 'a.bin' is larger than Memory's limit"));
  CHECK(report.left.is_empty());
  CHECK(deliver_to(run, stored).is_complete());
}

}  // namespace waypost::test
