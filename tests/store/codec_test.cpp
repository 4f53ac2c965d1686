// The bytes of records, columns and journals, in memory.

#include <algorithm>
#include <bit>
#include <limits>
#include <random>

#include <catch2/catch_test_macros.hpp>

#include "store/base/bytes.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/format/column_codec.hpp"
#include "store/format/journal_scanner.hpp"
#include "tests/rigs/each.hpp"

namespace waypost::test::codec_cases {
namespace {

using Outcome = store::ParsedRecord::Outcome;
using Integers = std::vector<std::int64_t>;
using Floats = std::vector<double>;

constexpr const char* journal_owner = "000001-t0-000000000000";

std::optional<ErrorKind> error_kind_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error.kind();
  }
}

store::ParsedRecord parse(std::string_view bytes) {
  return store::parse_record(bytes, store::checksum(journal_owner));
}

TEST_CASE("a record of points keeps its position, its names and its values", "[unit]") {
  const std::vector<std::pair<Position, int>> cases{
      {{}, 0},
      {{.step = -7}, store::has_step},
      {{.epoch = 0.5, .context = "validate"}, store::has_epoch},
      {{.step = 0, .epoch = 0, .steps_restart = true}, store::stored_flags},
  };
  // Names are copied in words of four sizes, so every short length is tried.
  std::vector<std::string> names{"pérdida", std::string(store::name_bytes_max, 'x')};
  for (std::size_t size = 1; size <= 26; ++size)
    names.emplace_back("abcdefghijklmnopqrstuvwxyz", size);
  std::vector<Metric> metrics;
  std::string values;
  for (const std::string& name : names)
    store::append(values, metrics.emplace_back(name, name.size()).value);
  store::RecordEncoder encoder(journal_owner);
  for (const auto& [position, flags] : cases) {
    CAPTURE(flags);
    const store::ParsedRecord parsed = parse(encoder.points(3, 1234, metrics, position));
    REQUIRE(parsed.outcome == Outcome::valid);
    CHECK(parsed.record.number == 3);
    CHECK(parsed.record.time_ms == 1234);
    const store::PointsBody points = store::decode_points(parsed.record.body);
    CHECK(points.step == position.step.value_or(0));
    CHECK(points.epoch == position.epoch.value_or(0));
    CHECK(std::string(points.values) == values);
    CHECK(
        store::decode_schema(points.schema) ==
        store::FrameSchema{static_cast<std::uint8_t>(flags), std::string(position.context), names});
  }
}

TEST_CASE("the encoder refuses what could not be read back", "[unit]") {
  const std::vector<std::tuple<const char*, std::string, Position>> cases{
      {"an empty name", "", {}},
      {"a long name", std::string(store::name_bytes_max + 1, 'x'), {}},
      {"a name that is not UTF-8", "a long name with \xff in the middle of it", {}},
      {"a context that is not UTF-8", "loss", {.context = "\xff"}},
      {"an infinite epoch", "loss", {.epoch = std::numeric_limits<double>::infinity()}},
  };
  store::RecordEncoder encoder(journal_owner);
  for (const auto& one : cases) {
    INFO(std::get<0>(one));
    const Metric metric(std::get<1>(one), 1);
    CHECK(error_kind_of([&] { encoder.points(1, 0, {&metric, 1}, std::get<2>(one)); }) ==
          ErrorKind::invalid);
  }
  const std::string large(store::record_bytes_max, 'x');
  CHECK(error_kind_of([&] { encoder.event(1, 0, "file", "{}", large); }) == ErrorKind::invalid);
}

TEST_CASE("a cut record is incomplete, and an altered or foreign one is invalid", "[unit]") {
  const std::string record(store::RecordEncoder(journal_owner).event(1, 0, "kind", "{}", "data"));
  const store::EventBody event = store::decode_event(parse(record).record.body);
  CHECK((event.kind == "kind" && event.json == "{}" && event.data == "data"));
  for (std::size_t at = 0; at < record.size(); ++at) {
    CAPTURE(at);
    std::string altered = record;
    ++altered[at];
    CHECK(parse(record.substr(0, at)).outcome == Outcome::incomplete);
    CHECK(parse(altered).outcome == Outcome::invalid);
  }
  CHECK(store::parse_record(record, store::checksum("another")).outcome == Outcome::invalid);
}

/// Checks the encoding that is chosen, and that the column comes back bit for bit, but not if cut.
template <typename Number>
void check_column(const std::vector<Number>& numbers, int encoding, std::size_t bytes_max) {
  const std::string bytes = store::encode_column(numbers);
  CHECK(bytes.front() == encoding);
  CHECK(bytes.size() <= bytes_max);
  std::vector<Number> back(numbers.size());
  store::decode_column(bytes, back);
  CHECK(std::ranges::equal(std::as_bytes(std::span(back)), std::as_bytes(std::span(numbers))));
  const std::string cut = bytes.substr(0, bytes.size() - 1);
  CHECK(error_kind_of([&] { store::decode_column(cut, back); }) == ErrorKind::damaged);
}

template <typename Make>
auto full_column(Make make) {
  std::vector<decltype(make(0))> numbers;
  numbers.reserve(store::chunk_points_max);
  for (std::int64_t row = 0; numbers.size() < store::chunk_points_max; ++row)
    numbers.push_back(make(row));
  return numbers;
}

TEST_CASE("columns take their smallest lossless encoding", "[unit]") {
  constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();
  std::mt19937_64 random(each_seed(1));
  const std::vector<std::tuple<const char*, Integers, int, std::size_t>> integers{
      {"one number", {-5}, 0, 17},
      {"a falling stride", full_column([](std::int64_t row) { return 9 - (3 * row); }), 0, 17},
      {"a stride that wraps around", {highest, -highest - 1, -highest}, 0, 17},
      {"the extremes", {0, highest, -highest - 1, 0}, 1, 60},
      {"a short period", full_column([](std::int64_t row) { return row / 3; }), 1, 100},
  };
  for (const auto& [name, numbers, encoding, bytes_max] : integers) {
    INFO(name);
    check_column(numbers, encoding, bytes_max);
  }
  const std::vector<std::tuple<const char*, Floats, int, std::size_t>> floats{
      {"a constant", Floats(store::chunk_points_max, 0.5), 2, 13},
      {"special values",
       {-0.0, std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN()},
       2,
       21},
      {"one that needs 64 bits", {0.5, 0.1}, 3, 33},
      {"a NaN with a payload", {std::bit_cast<double>(0x7FF8'0000'0000'0001U)}, 3, 25},
      {"a denormal", {std::numeric_limits<double>::denorm_min()}, 3, 25},
      {"random bits", full_column([&](std::int64_t) { return std::bit_cast<double>(random()); }), 3,
       (8 * store::chunk_points_max) + 17},
  };
  for (const auto& [name, numbers, encoding, bytes_max] : floats) {
    INFO(name);
    check_column(numbers, encoding, bytes_max);
  }
}

TEST_CASE("a column of the wrong type or count is damage", "[unit]") {
  Floats one_float(1);
  Integers one_integer(1);
  Integers too_many(store::chunk_points_max + 1);
  const std::string of_integers = store::encode_column(one_integer);
  const std::string of_floats = store::encode_column(Floats{0.1});
  CHECK(error_kind_of([&] { store::decode_column(of_integers, one_float); }) == ErrorKind::damaged);
  CHECK(error_kind_of([&] { store::decode_column(of_floats, one_integer); }) == ErrorKind::damaged);
  CHECK(error_kind_of([&] { store::decode_column(of_integers, too_many); }) == ErrorKind::damaged);
}

std::string record_numbered(std::uint64_t number, std::string_view by = journal_owner) {
  return std::string(store::RecordEncoder(by).event(number, 0, "heartbeat", "{}", {}));
}

/// Returns the numbers of the records, followed by the damaged ranges.
std::string scan_in_pieces(std::string_view bytes, std::size_t piece_bytes) {
  std::string found;
  store::JournalScanner scanner("", journal_owner, [&](const store::Record& record) {
    if (record.number == 9) throw Error(ErrorKind::damaged, "unusable");
    found += std::to_string(record.number);
  });
  for (std::size_t at = 0; at < bytes.size(); at += piece_bytes)
    scanner.feed(bytes.substr(at, piece_bytes));
  for (const std::string& damage : scanner.finish()) found += damage.substr(damage.find(" bytes"));
  return found;
}

TEST_CASE("the scanner tells damage from a tail that is not written yet", "[unit]") {
  // The header has 20 bytes, and each record 54.
  const std::string start = store::journal_header() + record_numbered(1);
  const std::string second = record_numbered(2);
  const std::string zeros(100, '\0');
  std::string altered = second;
  ++altered[40];
  const std::vector<std::tuple<const char*, std::string, const char*>> cases{
      {"empty", "", ""},
      {"half a header", start.substr(0, 10), ""},
      {"whole", start + second, "12"},
      {"cut", start + second.substr(0, 53), "1"},
      {"zeros at the end", start + zeros, "1"},
      {"cut and filled with zeros", start + second.substr(0, 40) + zeros, "1"},
      {"an altered last record", start + altered, "1 bytes 74 to 127"},
      {"an altered record in the middle", start + altered + record_numbered(3),
       "13 bytes 74 to 127"},
      {"zeros in the middle", start + zeros + second, "12 bytes 74 to 173"},
      {"another attempt's record", start + record_numbered(2, "another"), "1 bytes 74 to 127"},
      {"a record that the caller refuses", start + record_numbered(9) + second,
       "12 bytes 74 to 127"},
      {"a damaged header", "X" + start.substr(1), "1 bytes 0 to 19"},
  };
  for (const auto& [name, bytes, expected] : cases) {
    for (const std::size_t piece_bytes : {1U, 7U, 1000U}) {
      CAPTURE(name, piece_bytes);
      CHECK(scan_in_pieces(bytes, piece_bytes) == expected);
    }
  }
}

TEST_CASE("a journal of a later format is refused", "[unit]") {
  std::string header = "WAYPOSTJ";
  store::append(header, store::format_version + 1);
  store::append(header, store::checksum(header));
  CHECK(error_kind_of([&] { scan_in_pieces(header, 100); }) == ErrorKind::newer_format);
}

}  // namespace
}  // namespace waypost::test::codec_cases
