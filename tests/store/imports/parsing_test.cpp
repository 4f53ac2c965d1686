// The importer's pure parsers: CSV rows, cells, times, the roles of columns, and lines of JSON.

#include <catch2/catch_test_macros.hpp>

#include "store/imports/formats/csv_header.hpp"
#include "store/imports/formats/csv_tokenizer.hpp"
#include "store/imports/formats/flat_object.hpp"
#include "store/imports/rows/row_maker.hpp"
#include "store/imports/source/cell_parsing.hpp"
#include "store/imports/source/times.hpp"

namespace waypost::store::imports {
namespace {

using Texts = std::vector<std::string>;

TEST_CASE("CSV lines are cut into cells", "[unit]") {
  const std::vector<std::pair<Texts, Texts>> cases{
      {{"a,b,c"}, {"a", "b", "c"}},
      {{" a , b\u00A0"}, {"a", "b"}},
      {{",a,,b,,"}, {"", "a", "", "b"}},
      {{""}, {}},
      {{R"("a,b", "c")"}, {"a,b", "c"}},
      {{R"("say ""no""",1)"}, {R"(say "no")", "1"}},
      {{R"(5" disk,1)"}, {R"(5" disk)", "1"}},
      {{R"(1,"a)", "", R"(b",2)"}, {"1", "a\n\nb", "2"}},
      {{"a;b"}, {"a;b"}},
  };
  CsvTokenizer tokenizer(',');
  for (const auto& [lines, cells] : cases) {
    CAPTURE(lines);
    for (const std::string& line : lines) CHECK(tokenizer.feed(line) == (&line == &lines.back()));
    CHECK(Texts(tokenizer.cells().begin(), tokenizer.cells().end()) == cells);
  }
}

TEST_CASE("a CSV header is found under titles and settings", "[unit]") {
  const std::vector<std::tuple<std::string, char, std::uint64_t>> cases{
      {"step,loss\n1,2\n", ',', 1},
      {"My run\n\nEpoch;loss\n1;0,5\n", ';', 3},
      {"steps,1000\nseed,3\nstep,loss\n1,2\n", ',', 3},
      {"time\tloss\n2024-05-01\t2\n", '\t', 1},
  };
  for (const auto& [head, delimiter, line] : cases) {
    CAPTURE(head);
    const std::optional<CsvHeader> header = find_csv_header(head, {});
    REQUIRE(header);
    CHECK(header->delimiter == delimiter);
    CHECK(header->line == line);
    CHECK(header->is_confirmed);
  }
  CHECK_FALSE(find_csv_header("name,age\nA,3\n", {}));
}

TEST_CASE("cells are read as people write numbers", "[unit]") {
  const std::vector<std::tuple<std::string, char, std::optional<double>>> cases{
      {"1e-3", '.', 0.001},
      {"+2", '.', 2},
      {"\u22120.5", '.', -0.5},
      {"1,234", '.', 1234},
      {"1,234", ',', 1.234},
      {"1.234", ',', 1234},
      {"1.234,5", ',', 1234.5},
      {"1 234 567", '.', 1234567},
      {"1'000", '.', 1000},
      {"25 %", '.', 0.25},
      {"12,5%", ',', 0.125},
      {"TRUE", '.', 1},
      {"false", ',', 0},
      {"0,123", '.', {}},
      {"1,23", '.', {}},
      {"1234,567", '.', {}},
      {"1.2.3", '.', {}},
      {"3 s", '.', {}},
      {"", '.', {}},
  };
  for (const auto& [text, mark, number] : cases) {
    CAPTURE(text, mark);
    CHECK(read_number(text, mark) == number);
  }
  for (const char* text : {"", "N/A", "null", "None", "-", "\u2014"}) CHECK(is_missing(text));
  for (const char* text : {"NaN", "0", "-1", "nothing"}) CHECK_FALSE(is_missing(text));
  CHECK(without_total("[3 / 10]") == "3");
  CHECK(without_total("train/loss") == "train/loss");
}

TEST_CASE("times are read in their usual spellings", "[unit]") {
  constexpr std::int64_t may_2nd = 1'714'645'800'000;  // 2024-05-02 10:30 UTC.
  const std::vector<std::tuple<std::string, DateOrder, std::optional<std::int64_t>>> cases{
      {"2024-05-02T10:30:00Z", DateOrder::unknown, may_2nd},
      {"2024-05-02 12:30:00.25+02:00", DateOrder::unknown, may_2nd + 250},
      {"2024/05/02 10:30 UTC", DateOrder::unknown, may_2nd},
      {"02.05.2024 10:30:00 GMT", DateOrder::unknown, may_2nd},
      {"2 May 2024 10:30 AM UTC", DateOrder::unknown, may_2nd},
      {"02/05/2024 10:30 UTC", DateOrder::day_first, may_2nd},
      {"05/02/2024 10:30 UTC", DateOrder::month_first, may_2nd},
      {"02/05/2024 10:30 UTC", DateOrder::unknown, {}},
      {"13/05/2024 10:30 UTC", DateOrder::month_first, {}},
      {"10:30:00", DateOrder::unknown, {}},
      {"2024-05-02 or so", DateOrder::unknown, {}},
  };
  for (const auto& [text, order, time_ms] : cases) {
    CAPTURE(text, order);
    CHECK(read_time(text, order) == time_ms);
  }
  for (const double unit : {1e-3, 1.0, 1e3, 1e6})
    CHECK(time_of_number(static_cast<double>(may_2nd) * unit) == may_2nd);
  CHECK_FALSE(time_of_number(86'400));
  // These are local times, so they are compared with the same time as text.
  const std::int64_t local_noon = read_iso_time("2024-05-02 12:00:00").value();
  CHECK(date_of_number(45'414.5) == local_noon);
  CHECK(date_of_number(202'405'021'200) == local_noon);
  CHECK_FALSE(date_of_number(20'241'301));
}

TEST_CASE("columns get their roles from their names", "[unit]") {
  using enum ColumnRole;
  const std::vector<std::tuple<Texts, TableHints, std::vector<ColumnRole>>> cases{
      {{"# Step", "Epoch", "Wall Time", "loss"}, {}, {step, epoch, time, metric}},
      {{"step", "global_step"}, {}, {metric, step}},
      {{"step", "global_step"}, {.is_version_1 = true}, {step, metric}},
      {{"episode", "steps"}, {}, {step, metric}},
      {{"step", "tick"}, {.step_column = "Tick"}, {metric, step}},
      {{"", "loss"}, {}, {ignored, metric}},
      {{"", "loss"}, {.step_column = "index"}, {step, metric}},
      {{"split", "mode", "run_id", "run"}, {}, {context, metric, run, metric}},
      {{"rank", "local_rank", "loss"}, {}, {rank, ignored, metric}},
      {{"rank", "loss"}, {.is_rank_a_metric = true}, {metric, metric}},
      {{"step", "rank"}, {}, {step, metric}},
      {{"key", "name", "value", "hidden"}, {}, {run, name, value, hidden}},
      {{"step", "value"}, {}, {step, metric}},
  };
  for (const auto& [names, hints, expected] : cases) {
    CAPTURE(names);
    const Columns columns(names, hints);
    for (std::size_t index = 0; index < names.size(); ++index)
      CHECK(columns.role(index) == expected[index]);
  }
}

/// Writes each logging call as text.
struct DescribingSink : LogSink {
  void add_row(const Row& row) override {
    calls += concat(row.position.context, "@", row.position.step.value_or(-1));
    for (const Metric& metric : row.metrics)
      calls += concat(" ", metric.name, "=", format_double(metric.value));
  }
  void add_params(const Json& map) override { calls += dump(map); }

  std::string calls;
};

TEST_CASE("a streamed line of JSON logs what it can, and names the rest", "[unit]") {
  const std::vector<std::tuple<std::string, std::string, std::string>> cases{
      {R"({"loss":0.5})", "train@7 loss=0.5", ""},
      {R"({"step":2,"split":"val","loss":"0.5"})", "val@2 loss=0.5", ""},
      {R"({"step":"2/10","a":{"b":0.5},"c":null})", "train@2 a/b=0.5", ""},
      {R"({"global_rank":1,"loss":0.5})", "train@7 rank1/loss=0.5", ""},
      {R"({"metric":"f1","value":0.5})", "train@7 f1=0.5", ""},
      {R"({"config":{"depth":4}})", R"({"depth":4})", ""},
      {R"({"loss":0.5,"note":"good"})", "train@7 loss=0.5", "left out 'note'"},
      {R"({"step":1.5,"loss":0.5})", "", "the step '1.5'"},
      {"[1]", "", "this is not an object"},
  };
  for (const auto& [line, calls, error_start] : cases) {
    DescribingSink sink;
    std::string error;
    try {
      const Json object = parse_json(line);
      const FlatObject flat(object, {});
      RowMaker(sink, {}, {.step = 7, .context = "train"}).add(flat.names, flat.entries, false);
    } catch (const Error& thrown) {
      error = thrown.what();
    }
    CAPTURE(line, error);
    CHECK(sink.calls == calls);
    CHECK(error.starts_with(error_start));
    CHECK(error.empty() == error_start.empty());
  }
}

}  // namespace
}  // namespace waypost::store::imports
