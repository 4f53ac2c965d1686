// Whatever stands between two records, in pieces of any size, the scanner finds both. And a body
// with a right checksum, which no mutation would reach, either makes sense or is called damaged.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "store/format/journal_scanner.hpp"
#include "store/format/segment_builder.hpp"

namespace {

namespace store = waypost::store;

constexpr const char* owner = "000001-t0-000000000000";

void scan_around(std::string_view noise, std::size_t piece_bytes) {
  store::RecordEncoder encoder(owner);
  std::string journal = store::journal_header();
  journal += encoder.event(1, 0, "start", "{}", noise);
  journal += noise;
  journal += encoder.event(2, 0, "end", "{}", {});
  std::vector<std::uint64_t> numbers;
  store::JournalScanner scanner(
      "journal", owner, [&](const store::Record& record) { numbers.push_back(record.number); });
  for (std::size_t at = 0; at < journal.size(); at += piece_bytes) {
    scanner.feed(std::string_view(journal).substr(at, piece_bytes));
  }
  const bool is_damage_named = !scanner.finish().empty();
  if (numbers != std::vector<std::uint64_t>{1, 2} || is_damage_named == noise.empty()) std::abort();
}

void build_from(std::string_view body) {
  store::SegmentBuilder builder(owner);
  std::uint64_t number = 0;
  for (const auto kind :
       {store::RecordKind::points, store::RecordKind::points, store::RecordKind::event}) {
    try {
      builder.add({.kind = kind, .number = ++number, .time_ms = 0, .body = body});
    } catch (const waypost::Error& error) {
      if (error.kind() != waypost::ErrorKind::damaged) throw;
    }
  }
  builder.take();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return 0;
  scan_around({data + 1, size - 1}, static_cast<unsigned char>(data[0]) + 1U);
  build_from({data + 1, size - 1});
  return 0;
}
