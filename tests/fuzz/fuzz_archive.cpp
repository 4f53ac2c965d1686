// An archive with any messages, or any bytes, must be refused or become a sound experiment.

#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cstdlib>

#include <waypost/error.hpp>

#include "tests/fuzz/inputs.hpp"
#include "uploader/archive/archive_reader.hpp"
#include "uploader/comet/zip.hpp"

namespace {

namespace store = waypost::store;
using store::Json;
using waypost::test::any_json;
using waypost::test::patched;

constexpr std::array usual_messages{
    R"({"type":"metric_msg","payload":{"local_timestamp":1,"context":"c","metric":{"metricName":"a","metricValue":1,"step":1,"epoch":1}}})",
    R"({"type":"parameter_msg","payload":{"context":"c","param":{"paramName":"a|b","paramValue":1,"step":1,"source":"s"}}})",
    R"({"type":"log_other","payload":{"key":"Name","value":"a"}})",
    R"({"type":"standard_output","payload":{"output":"a","stderr":true,"context":"c","local_timestamp":1}})",
    R"({"type":"file_upload","payload":{"upload_type":"asset","file_path":"a","metadata":{"a":1},"additional_params":{"assetId":"1","fileName":"a","step":1,"type":"t"}}})",
    R"({"type":"remote_file","payload":{"remote_uri":"u","additional_params":{"fileName":"a"}}})",
    R"({"type":"remote_model","payload":{"model_name":"m","remote_assets":[{"remoteUrl":"u"}]}})",
    R"({"type":"html","payload":{"html":"a"}})",
    R"({"type":"system_info","payload":{"system_info":{"key":"a","value":"b"}}})",
    R"({"type":"git_metadata","payload":{"git_metadata":{"user":"a"}}})",
    R"({"type":"ws_msg","payload":{"log_other":{"key":"a","val":1}}})",
    R"({"type":"ws_msg","payload":{"log_dependency":{"name":"a","version":"1"}}})"};
constexpr const char* usual_about =
    R"({"offline_id":"0123456789abcdef0123456789abcdef","project_name":"p","start_time":1,"stop_time":2,"tags":["a"],"customer_error_reported":true,"customer_error_message":"m"})";

std::string any_archive(FuzzedDataProvider& input, const store::Path& folder) {
  std::string messages;
  for (int count = input.ConsumeIntegralInRange(0, 8); count > 0; --count) {
    messages +=
        patched(input,
                store::dump(any_json(input, Json::parse(input.PickValueInArray(usual_messages))))) +
        "\n";
  }
  waypost::uploader::ZipWriter zip(folder / "whole.zip");
  for (const auto& [name, bytes] :
       {std::pair<std::string, std::string>("messages.json", messages),
        {"experiment.json", store::dump(any_json(input, Json::parse(usual_about)))},
        {"a", "a file"}}) {
    store::write_synced(folder / name, bytes);
    zip.add_file(name, folder / name);
  }
  zip.close();
  return patched(input, store::read_file(folder / "whole.zip", 1U << 20U));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  const store::TempFolder scratch;
  const store::Path file = scratch.path() / "archive";
  store::write_synced(file, any_archive(input, scratch.path()));
  store::Path folder;
  try {
    const store::ExperimentPackage package =
        waypost::uploader::convert_archive(file, scratch).package;
    folder = scratch.path() / "unpacked" / package.key;
    for (const store::PackageEntry& entry : package.entries) store::unpack(entry, folder);
  } catch (const waypost::Error&) {
    return 0;
  }
  if (!waypost::test::read_everything(folder)) std::abort();
  return 0;
}
