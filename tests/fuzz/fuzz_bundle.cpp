// A bundle whose checksums are right, whatever else is wrong with it, must be refused or merged,
// and must not write outside its experiment's folder.

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/bundle/bundle_format.hpp"
#include "store/bundle/bundle_reader.hpp"
#include "store/bundle/merging.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "store/write/bulk_writer.hpp"
#include "tests/fuzz/inputs.hpp"

namespace {

namespace store = waypost::store;
using store::Json;
using waypost::test::any_json;

constexpr const char* key = "0123456789abcdef0123456789abcdef";

/// The files of an experiment whose events have the usual fields, with any values.
store::ExperimentPackage any_package(FuzzedDataProvider& input, const store::Path& folder) {
  const std::map<std::string, const char*> events{
      {"params", R"({"values":[{"name":"a","path":["a"],"value":1}]})"},
      {"text",
       R"({"name":"a","value":"b","step":1,"epoch":null,"context":"","steps_restart":false})"},
      {"file", R"({"name":"a","hash":"0","bytes":1,"inline":false,"step":null})"},
      {"checkpoint",
       R"({"folder":"a","step":1,"shards":1,"manifest":"0","bytes":1,"score":null,"higher_is_better":false})"},
      {"rewind", R"({"step":1,"saw":{"000001-t0-a":9}})"},
      {"detail", R"({"topic":"host","value":{"user":"a"}})"},
      {"prune", R"({"folders":["a"]})"},
      {"diverged", R"({"folder":"a"})"},
      {"redact", R"({"attempt":"000001-t0-a","record":3,"body":{}})"},
      {"secret", R"({"files":["files/0"]})"},
      {"clock", R"({"offset":20000})"},
      {"dropped", R"({"points":2,"records":1})"}};
  store::write_creation_record(folder, {});
  store::BulkWriter writer(folder, "000001-t0-a", {}, 0);
  writer.add_number(0, "a", 1, {.step = 2});
  for (const auto& [kind, body] : events) {
    if (input.ConsumeBool())
      writer.add_event(0, store::parse_event_kind(kind), any_json(input, Json::parse(body)));
  }
  writer.end(0, waypost::State::finished);
  return store::package_of(folder);
}

std::string any_bundle(FuzzedDataProvider& input, const store::ExperimentPackage& package) {
  std::string body;
  Json entries = Json::array();
  const auto add = [&](std::string path, const std::string& bytes) {
    if (store::is_database(path))
      path = store::concat("000001-t0-a.", store::content_hash(bytes), ".sqlite");
    entries.push_back(
        {{"path", path}, {"hash", store::content_hash(bytes)}, {"bytes", bytes.size()}});
    body += bytes;
  };
  for (const store::PackageEntry& entry : package.entries)
    add(entry.path, waypost::test::patched(input, entry.content.read_all()));
  while (entries.size() < 6 && input.ConsumeBool()) {
    add(input.PickValueInArray({"", "checkpoints/a/", "files/", "uploads/a/receipt.", "bundle."}) +
            input.ConsumeRandomLengthString(20),
        "x");
  }
  const Json experiment{{"key", key}, {"members", entries}};
  const std::string index =
      store::encode_document({{"experiments", any_json(input, Json::array({experiment}))}});
  const std::uint64_t total = store::bundle_header_bytes + body.size() + index.size();
  store::BundleHeader header{
      .total_bytes = total, .index_bytes = index.size(), .part_bytes = total};
  for (std::uint64_t* field : {&header.total_bytes, &header.index_bytes, &header.part_bytes}) {
    if (input.ConsumeIntegral<std::uint8_t>() == 1) *field = input.ConsumeIntegral<std::uint64_t>();
  }
  return store::encode_bundle_header(header) + body + index;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  const store::TempFolder scratch;
  const store::Path file = scratch.path() / "bundle";
  const store::Path runs = scratch.make("store");
  store::write_synced(file, any_bundle(input, any_package(input, scratch.make(key))));
  try {
    for (const store::ExperimentPackage& package : store::read_bundle(file)) {
      for (int times = 0; times < 2; ++times)
        store::merge_package(package, runs, store::PayloadMode::copied);
      waypost::test::read_everything(runs / package.key);
    }
  } catch (const waypost::Error&) {
    if (store::list_folder(runs.parent_path()).size() != 1) std::abort();
  }
  for (const std::string& name : store::list_folder(runs)) {
    if (!store::is_key(name) && name != ".waypost-changes") std::abort();
  }
  return 0;
}
