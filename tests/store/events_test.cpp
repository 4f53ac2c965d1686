// The stored form of events, which must not change, and the survival of what a reader does not
// know.

#include <catch2/catch_test_macros.hpp>

#include "store/bundle/bundle_reader.hpp"
#include "store/bundle/bundle_writer.hpp"
#include "store/bundle/merging.hpp"
#include "store/bundle/snapshot.hpp"
#include "store/write/sealing.hpp"
#include "tests/store/scripted_attempt.hpp"

namespace waypost::test::event_cases {
namespace {

template <typename Body>
void check_stored_form(const Body& body, const std::string& kind, const std::string& json) {
  CHECK(std::string(name_of(Body::kind)) == kind);
  CHECK(store::parse_event_kind(kind) == Body::kind);
  CHECK(store::dump(body.encode()) == json);
  store::Json with_unknown_field = store::parse_stored_json(json);
  with_unknown_field["unknown"] = 1;
  CHECK(store::dump(Body::decode(with_unknown_field).encode()) == json);
}

TEST_CASE("each event keeps its stored kind and body", "[unit]") {
  check_stored_form(store::EndEvent{}, "end", R"({"error":"","state":"finished"})");
  check_stored_form(store::EndEvent{State::failed, "why"}, "end",
                    R"({"error":"why","state":"failed"})");
  check_stored_form(store::ClockEvent{-20'000}, "clock", R"({"offset":-20000})");
  check_stored_form(store::DroppedEvent{5, 2}, "dropped", R"({"points":5,"records":2})");
  check_stored_form(store::OutputEvent{}, "output", R"({"stderr":false})");
  check_stored_form(store::OutputEvent{.is_stderr = true, .is_copy = true}, "output",
                    R"({"copy":true,"stderr":true})");
  check_stored_form(store::OutputEvent{.context = "train"}, "output",
                    R"({"context":"train","stderr":false})");
  check_stored_form(store::CheckpointEvent{"f", 7, 2, "h", 9, 0.5, true}, "checkpoint",
                    R"({"bytes":9,"folder":"f","higher_is_better":true,"manifest":"h",)"
                    R"("score":0.5,"shards":2,"step":7})");
  check_stored_form(
      store::CheckpointEvent{"f", 7, 1, "h", 9, std::numeric_limits<double>::infinity(), {}},
      "checkpoint",
      R"({"bytes":9,"folder":"f","higher_is_better":false,"manifest":"h",)"
      R"("score":null,"shards":1,"step":7})");
  check_stored_form(store::CheckpointEvent{"f", 7, 1, "h", 9, 0.5, {}}, "checkpoint",
                    R"({"bytes":9,"direction_unknown":true,"folder":"f","higher_is_better":false,)"
                    R"("manifest":"h","score":0.5,"shards":1,"step":7})");
  check_stored_form(store::PruneEvent{{"a", "b"}}, "prune", R"({"folders":["a","b"]})");
  check_stored_form(store::DivergedEvent{"a"}, "diverged", R"({"folder":"a"})");
  check_stored_form(store::RewindEvent{}, "rewind", R"({"saw":{},"step":null})");
  check_stored_form(store::RewindEvent{3, {{"a", 8}}, "f"}, "rewind",
                    R"({"from":"f","saw":{"a":8},"step":3})");
  check_stored_form(store::RedactEvent{"a", 4, {{"name", "x"}}}, "redact",
                    R"({"attempt":"a","body":{"name":"x"},"record":4})");
  check_stored_form(store::SecretEvent{{"files/a"}}, "secret", R"({"files":["files/a"]})");
}

TEST_CASE("the error of an end event is cut to its limit", "[unit]") {
  const store::EndEvent end{State::failed, std::string(store::error_bytes_max + 1, 'x')};
  CHECK(store::EndEvent::decode(end.encode()).error.size() == store::error_bytes_max);
}

TEST_CASE("events that give others their meaning are never dropped", "[unit]") {
  for (const char* kind : {"checkpoint", "prune", "diverged", "rewind", "secret", "clock"})
    CHECK(store::is_control_event(store::parse_event_kind(kind)));
  for (const char* kind : {"params", "output", "file", "text", "redact", "disabled"})
    CHECK_FALSE(store::is_control_event(store::parse_event_kind(kind)));
}

/// The kind, body and data of each event but the starts, as they are stored.
std::string stored_events_of(const store::Path& folder) {
  const store::Experiment experiment(folder);
  CHECK(experiment.problems().empty());
  std::string text;
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (event.kind != store::EventKind::start)
      text +=
          store::concat(event.stored->kind, event.stored->json, experiment.data_of(event), "\n");
  }
  return text;
}

TEST_CASE("unknown kinds and fields survive seals, merges and bundles") {
  const std::string expected = R"(hologram{"depth":[1,2]}bytes
rewind{"new":true,"saw":{},"step":1}
end{"error":"","new":{"a":1},"state":"finished"}
)";
  const Scratch scratch;
  ScriptedAttempt first(scratch, {.number = 1});
  first.add_raw("hologram", R"({"depth":[1,2]})", "bytes");
  ScriptedAttempt second(scratch, {.number = 2});
  second.add_raw("rewind", R"({"new":true,"saw":{},"step":1})");
  second.add_raw("end", R"({"error":"","new":{"a":1},"state":"finished"})");
  CHECK(stored_events_of(scratch.folder()) == expected);

  const auto through_bundle = [&](bool strips_names) {
    const store::TempFolder work;
    const store::Path copy = work.make(key);
    const store::Experiment experiment(scratch.folder());
    take_snapshot(experiment, copy,
                  {.strips_names = strips_names, .filter = store::OutboundFilter(experiment)});
    store::BundleWriter writer(work.path() / "bundle", store::mebibyte);
    CHECK(writer.add(store::package_of(copy)).empty());
    const store::Path other_store = work.make("store");
    merge_package(store::read_bundle(writer.finish().front()).front(), other_store,
                  store::PayloadMode::copied);
    return stored_events_of(other_store / key);
  };
  CHECK(through_bundle(false) == expected);

  store::seal_journal(first.journal());
  store::seal_journal(second.journal());
  CHECK(stored_events_of(scratch.folder()) == expected);

  std::vector<std::string> databases = store::list_folder(scratch.folder());
  std::erase_if(databases, [](const std::string& name) { return !store::is_database(name); });
  REQUIRE(databases.size() == 2);
  store::merge_databases(scratch.folder(), databases);
  CHECK(stored_events_of(scratch.folder()) == expected);
  CHECK(through_bundle(false) == expected);
  CHECK(through_bundle(true) == expected);
}

}  // namespace
}  // namespace waypost::test::event_cases
