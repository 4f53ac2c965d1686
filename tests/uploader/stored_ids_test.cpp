// Pins every string that a ledger stores or that identifies something on a server. If one of them
// changed, the next upload would send again what the server has, or misread an older ledger. The
// expected values may be added to, but never edited.

#include <catch2/catch_test_macros.hpp>

#include "store/format/file_names.hpp"
#include "store/format/journal_scanner.hpp"
#include "store/format/manifest.hpp"
#include "store/read/metadata.hpp"
#include "tests/uploader/simulated_comet.hpp"
#include "tests/uploader/stored_experiment.hpp"
#include "uploader/plan/metadata_items.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/sync/experiment_sync.hpp"

namespace waypost::test {
namespace {

/// Each character has two bytes, so that cutting by bytes would show.
std::string accented_text(int characters) {
  std::string text;
  while (characters-- > 0) text += "é";
  return text;
}

void add_pinned_checkpoint(store::BulkWriter& writer) {
  const store::Path folder =
      writer.folder() / store::checkpoints_folder / (writer.attempt() + ".step3.pinned");
  store::make_folders(folder);
  store::write_synced(folder / "weights", "123");
  // A checkpoint's id comes from its manifest's bytes, so these stay those of format version 2.
  const std::string rest =
      store::concat(R"("files":[{"bytes":3,"hash":")", store::content_hash("123"),
                    R"(","path":"weights"}],"format":2})", "\n");
  const std::string manifest =
      store::concat(R"({"checksum":")", store::content_hash(rest), "\",", rest);
  store::write_synced(folder / store::manifest_name, manifest);
  writer.add(1004, store::CheckpointEvent{.folder = folder.filename(),
                                          .step = 3,
                                          .shard_count = 1,
                                          .manifest_hash = store::content_hash(manifest),
                                          .bytes = 3,
                                          .score = {},
                                          .higher_is_better = {}});
}

/// One of each thing that has an id, in a run that failed.
void record_one_of_each(const StoredExperiment& stored) {
  using store::EventKind;
  using store::Json;
  store::BulkWriter writer = stored.launch(1, {.project = "lm", .workspace = "lab"});
  writer.add_number(1001, "loss", 0.5, {.step = 3, .context = "test"});
  writer.add_event(1002, EventKind::params, Json::parse(R"({"values": [
      {"name": "lr", "path": ["lr"], "value": 0.5, "extras": {}},
      {"name": "net.sizes", "path": ["net", "sizes"], "value": [1, 2], "extras": {}},
      {"name": "test_k", "path": ["k"], "value": [[1]], "extras": {"context": "test"}}]})"));
  const Json long_parameter{{"name", accented_text(110)},
                            {"path", {accented_text(110)}},
                            {"value", accented_text(1100)},
                            {"extras", Json::object()}};
  writer.add_event(1002, EventKind::params, {{"values", Json::array({long_parameter})}});
  writer.add_event(1002, EventKind::name, {{"name", "first"}});
  writer.add_event(1002, EventKind::other, {{"name", "note"}, {"value", {{"a", 1}}}});
  writer.add_event(1002, EventKind::tags, {{"tags", {"a", "b"}}});
  for (const Json& body : store::html_events("<p>", true))
    writer.add_event(1002, EventKind::html, body);
  writer.add_event(1002, EventKind::detail, {{"topic", "graph"}, {"value", "net"}});
  writer.add_event(1003, EventKind::output, {{"stderr", false}}, "hello\n");
  const store::FileEvent file =
      store::store_file(writer.folder(), writer.attempt(), {.name = "a.bin"},
                        [](const store::BlockSink& take) { take("bytes"); });
  writer.add_event(1003, EventKind::file, file.body, file.data);
  writer.add_event(1003, EventKind::link, store::link_event({.name = "data"}, "s3://data"));
  add_pinned_checkpoint(writer);
  writer.end(1005, State::failed, "out of memory");
}

std::set<std::string> record_kinds_in(const store::Path& ledger) {
  std::set<std::string> kinds;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(ledger)) {
    if (entry.path().extension() != store::journal_suffix) continue;
    store::scan_journal(
        entry.path(), store::owner_of(entry.path().filename().native()),
        [&](const store::Record& record) { kinds.emplace(store::decode_event(record.body).kind); });
  }
  return kinds;
}

}  // namespace

TEST_CASE("a server's id is pinned", "[unit]") {
  store::Settings settings;
  settings.set("comet", "api_key", "key");
  for (const char* address :
       {"https://www.comet.com/clientlib/", "https://me:pw@WWW.comet.com:443/other"}) {
    settings.set("comet", "url_override", address);
    CHECK(uploader::CometServer(settings).id == "5a16c6c9ce68");
  }
}

TEST_CASE("what an upload leaves in the ledger is pinned", "[unit]") {
  const StoredExperiment stored;
  record_one_of_each(stored);
  SimulatedComet comet(1);
  const uploader::CometServer server = simulated_server();
  {
    uploader::Client client(comet, server.host(), std::chrono::seconds(60));
    uploader::ExperimentSync sync(client, server, stored.folder(), {});
    const uploader::Task<uploader::Report> task = sync.deliver();
    for (task.start(); !task.is_done();) REQUIRE(comet.step());
    REQUIRE(task.await_resume().is_complete());
  }
  const store::Experiment experiment(stored.folder());
  std::vector<store::Json> entries = uploader::Ledger(experiment, server.id).state().entries();

  // These two hold the time of the upload, and the second a random word too.
  store::Json& values = entries.at(0).at("items");
  CHECK(values.at("marker").get<std::string>().starts_with("token/1005/1005/"));
  CHECK(values.erase("as of") + values.erase("marker") == 2);
  store::Json expected = store::Json::parse(R"([{"items": {
      "checkpoint 000001-t0-0123456789ab.step3.pinned": "begun",
      "crash": "reported",
      "detail HTML ": "8041b6a84a2c6b09c39ed1ab44561eb7",
      "detail detail graph": "420872f541ed2545ed0c048c2f8b118b",
      "detail parameter lr": "9f2371f4028d2b78e1cdb070569256e9",
      "detail parameter net|sizes": "59dda9fe6d655476e17419a23fd401b2",
      "detail parameter test_k": "05b8503236355c84da3b77e56daca9b4",
      "detail state": "failed 1005",
      "detail tags ": "e9001d79b6cdf901d60bc1f2579ab402",
      "detail value Name": "c446e1bfb70b02b7ab41066506a42693",
      "detail value hasNestedParams": "f41296b9e2d38ac855a9a1372b7155c1",
      "detail value note": "3c8c141663acf5a1b6b7137162fa70fb",
      "file 1a7669f2f632c40e0dc52dadbfaf79db": "acknowledged",
      "file 6ca566180ede155e4e83e5719a3ef18c": "acknowledged",
      "file b3d1f06847e312328cbca7fbaa5b8652": "acknowledged",
      "newest": "1005",
      "output offset": "1",
      "placement": "{\"projectName\":\"lm\",\"workspaceName\":\"lab\"}",
      "reach": "1005",
      "registration": "created"}},
    {"acknowledged": [["", "output", 0, "000001-t0-0123456789ab", [[1, 10]]],
                      ["loss", "test", 0, "000001-t0-0123456789ab", [[1, 2]]]]}])");
  expected[0]["items"]["detail parameter " + accented_text(81) + " 0be5e2 [truncated]"] =
      "68492a0fd45fa621ad339eff6f53c357";
  CHECK(store::Json(entries) == expected);
  CHECK(record_kinds_in(stored.folder() / "uploads" / server.id) ==
        std::set<std::string>{"entry", "released"});
}

TEST_CASE("the keys that only trouble or a second ledger brings are pinned", "[unit]") {
  namespace ledger_key = uploader::ledger_key;
  const uploader::OutgoingFile file{.asset = {{.name = "a", .id = "id"}}, .path = "files/hash"};
  const std::vector<std::pair<std::string, std::string>> keys{
      {ledger_key::peer_watermark, "foreign reach"},
      {ledger_key::peer_sent_recently, "foreign is fresh"},
      {ledger_key::merged_stamp, "absorbed marker"},
      {ledger_key::seen_stamp, "earlier marker"},
      {ledger_key::revoked_at, "taken back"},
      {ledger_key::repeated_points, "possible repeats"},
      {ledger_key::repeated_output, "possible repeats of output"},
      {uploader::registered_by_another, "joined"},
      {uploader::registration_in_doubt, "in doubt"},
      {uploader::stamp_name, "waypost_ledger"},
      {file.corrupt_upload_key(), "spoilt id"},
      {file.kept_key(), "kept files/hash"}};
  for (const auto& [actual, expected] : keys) CHECK(actual == expected);

  const uploader::Overlap overlap{.points = 2, .step_min = 3, .step_max = 4};
  CHECK(uploader::values_of_peer_overlap(overlap) ==
        uploader::LedgerValues{{"foreign overlap", "2 3 4"}});
  const uploader::MetadataItem note = uploader::due_overlap_note(overlap, {}).value();
  CHECK(note.id() == "detail value waypost_overlap");
  CHECK(note.fingerprint() == "d56fb076e2cca83a573da5ff6165953c");

  using uploader::DeliveryStatus;
  for (const auto& [status, name] : {std::pair(DeliveryStatus::in_doubt, "in_doubt"),
                                     {DeliveryStatus::rejected, "rejected"},
                                     {DeliveryStatus::unsent, "unsent"},
                                     {DeliveryStatus::lost, "lost"}}) {
    uploader::PointSet points;
    points[{"loss", "", 0}]["attempt"].add({1, 2});
    CHECK(uploader::LedgerState::entries_for(status, points).at(0).contains(name));
  }
}

TEST_CASE("the text of an uploader's stamp is pinned", "[unit]") {
  uploader::UploaderStamp stamp{.token = "token",
                                .last_trained_ms = 1,
                                .watermark_ms = 2,
                                .written_ms = 3,
                                .writer = "writer",
                                .serial = 4,
                                .delivered = {{"a", 5}, {"b", 6}}};
  CHECK(format_stamp(stamp) == "token/1/2/3/writer/4/b=6/a=5");
  stamp.watermark_ms.reset();
  CHECK(format_stamp(stamp) == "token/1/-1/3/writer/4/b=6/a=5");
}

}  // namespace waypost::test
