// Fuzzes the import formats. A file must be either refused as invalid, or replayed the same way
// each time, with names and values that the store accepts.

#include <array>
#include <bit>
#include <cstdlib>

#include <boost/crc.hpp>

#include "store/base/bytes.hpp"
#include "store/base/text.hpp"
#include "store/imports/formats/format_detection.hpp"
#include "tests/fuzz/inputs.hpp"

namespace {

namespace store = waypost::store;
namespace imports = store::imports;

struct CheckingSink : imports::LogSink {
  void add_row(const imports::Row& row) override {
    if (row.metrics.empty()) std::abort();
    for (const waypost::Metric& metric : row.metrics) {
      if (!store::is_name(metric.name)) std::abort();
      calls += store::concat(metric.name, row.position.step.value_or(0),
                             store::format_double(metric.value));
    }
  }
  void add_params(const store::Json& map) override {
    calls += store::dump(store::params_event(map));
  }
  void purge_from(std::int64_t step) override { calls += std::to_string(step); }

  std::string calls;
};

std::string any_text(FuzzedDataProvider& input) {
  constexpr std::array prefixes{"",
                                "step,loss\n1,",
                                "Epoch;Time;a\r\n1;",
                                "\xEF\xBB\xBFname\tvalue\tstep\n",
                                R"({"step":1,"a":)",
                                R"({"log_history":[{"step":)",
                                R"([{"a":)",
                                R"({"a":{"0":)",
                                R"({"config":{"a":)",
                                "seed,rank,epoch,date,a\n1,0,1",
                                "Step 1 | a:",
                                "\xFF\xFE"};
  constexpr std::array words{",",          ";",
                             "\t",         "\n",
                             "\r\n",       "\"",
                             " ",          "1",
                             "0.5",        "1,234",
                             "1.000",      "-",
                             "%",          "e9",
                             "NaN",        "step",
                             "{",          "}",
                             "[",          "]",
                             ":",          "tensor(",
                             ")",          "Step 2 |",
                             "\u00A0",     "2026-01-02T03:04:05",
                             "+01:00",     "/",
                             "01/02/2024", "45355"};
  std::string text = input.PickValueInArray(prefixes);
  while (input.remaining_bytes() > 0)
    text += input.ConsumeIntegralInRange(0, 7) == 0 ? input.ConsumeRandomLengthString(8)
                                                    : input.PickValueInArray(words);
  return text;
}

std::string field(unsigned number, const std::string& bytes) {
  const std::string kept = bytes.substr(0, 127);
  return std::string{static_cast<char>((number << 3U) | 2U), static_cast<char>(kept.size())} + kept;
}

void append_checked(std::string& file, std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  file += bytes;
  store::append(file, std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xA282EAD8U);
}

/// Returns an event file with correct checksums, whose messages may be malformed at any depth.
std::string any_events(FuzzedDataProvider& input) {
  std::string file;
  for (int count = input.ConsumeIntegralInRange(1, 4); count > 0; --count) {
    const std::string loose = input.ConsumeRandomLengthString(40);
    const std::string type{'\x08', input.ConsumeIntegralInRange<char>(0, 24)};
    const std::array values{
        loose, field(8, type + loose),
        field(8, type + field(input.ConsumeIntegralInRange(2U, 13U), loose)),
        field(9, field(1, field(1, "hparams") +
                              field(2, field(3, field(1, field(1, "lr") + field(2, loose))))))};
    const std::string event = waypost::test::patched(
        input,
        "\x09"
        "12345678" +
            field(5, field(1, field(1, "tag") + input.PickValueInArray(values))));
    std::string length;
    store::append(length, std::uint64_t{event.size()});
    append_checked(file, length);
    append_checked(file, event);
  }
  return waypost::test::patched(input, file);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  store::TempFile file(store::temporary_folder());
  const auto discovery =
      input.ConsumeBool() ? imports::DiscoveredBy::by_name : imports::DiscoveredBy::by_folder;
  file.append(input.ConsumeIntegralInRange(0, 2) == 0 ? any_events(input) : any_text(input));
  file.flush();
  try {
    const std::optional<imports::SourceLog> log = imports::recognize(file.path(), {}, discovery);
    if (!log) return 0;
    std::array<CheckingSink, 2> sinks;
    for (CheckingSink& sink : sinks) log->replay(sink);
    if (sinks[0].calls != sinks[1].calls) std::abort();
  } catch (const waypost::Error& error) {
    if (error.kind() != waypost::ErrorKind::invalid) std::abort();
  }
  return 0;
}
