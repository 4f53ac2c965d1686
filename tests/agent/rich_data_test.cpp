// Tests the files that the calls of rich_data.hpp store, and what they say of bad input.
#include <cmath>
#include <map>
#include <numeric>

#include <catch2/catch_test_macros.hpp>
#include <waypost/rich_data.hpp>

#include "agent/rich_formats.hpp"
#include "store/read/logged_files.hpp"
#include "tests/store/scratch.hpp"

namespace waypost::test {

TEST_CASE("rich data is stored in the forms that Comet reads") {
  const Scratch scratch;
  Run run = scratch.start();
  using Classes = std::vector<std::int64_t>;
  CHECK(log_histogram(run, std::vector{-INFINITY, 0.0F, 1.0F, 1.0F, NAN}, "spread", 3).ok());
  CHECK(log_curve(run, std::vector{0.0, 0.5, 1.0}, std::vector{0.25, 1e300 * 1e300, 1.0}, "roc", 3)
            .ok());
  CHECK(log_confusion_matrix(run, Classes{0, 1, 1}, Classes{0, 0, 1}, "pets", 3, {"cat", "dog"})
            .ok());
  CHECK(log_table(run, {{"text", "score"}, {{"=1+1", -0.5}, {"a,b", nullptr}}}, "rows", 3).ok());
  CHECK(log_audio(run, {std::vector{0.5F, -1.0F}, 8000}, "beep", 3).ok());
  overwrite(scratch.root() / "clip.mp4", "frames");
  CHECK(log_video(run, scratch.root() / "clip.mp4", {}, 3).ok());
  run.end();

  const store::Experiment experiment(scratch.folder());
  std::map<std::string, std::string> files;
  for (const store::LoggedFile& file : store::logged_files(experiment)) {
    CHECK(file.label.step == 3);
    files[file.label.type + ":" + file.label.name] = store::read_logged_file(experiment, file);
  }
  const auto field = [&](const char* file, const char* name) {
    return store::dump(store::parse_json(files.at(file)).at(name));
  };
  // Zero is edge 775, and 1 lies between 1e-12 times the 289th and the 290th power of 1.1.
  CHECK(field("histogram3d:spread", "index_values") == "[[0,1],[775,1],[1065,2]]");
  CHECK(files.at("curve:roc") == R"({"name":"roc","x":[0,1],"y":[0.25,1]})");
  CHECK(field("confusion-matrix:pets", "matrix") == "[[1,0],[1,1]]");
  CHECK(field("confusion-matrix:pets", "labels") == R"(["cat","dog"])");
  CHECK(files.at(":rows.csv") == "text,score\r\n\"'=1+1\",-0.5\r\n\"a,b\",\r\n");
  CHECK(files.at("audio:beep").substr(44) == std::string("\x00\x40\x00\x80", 4));
  CHECK(files.at("video:clip.mp4") == "frames");
}

TEST_CASE("bad rich data gets a failed status and one warning") {
  const Scratch scratch;
  std::vector<std::string> lines;
  Run run = start({.online = false,
                   .store = scratch.root(),
                   .capture = Capture::nothing(),
                   .on_message = [&](std::string_view line) { lines.emplace_back(line); }});
  lines.clear();
  for (int step = 0; step < 3; ++step)
    CHECK_FALSE(log_histogram(run, std::vector{NAN}, "spread", step).ok());
  REQUIRE(lines.size() == 1);
  CHECK(lines.front().find("log_histogram: the histogram is empty") != std::string::npos);
  CHECK(log_table(run, {{"a", "b"}, {{1, 2, 3}}}, "rows").message ==
        "log_table: a row has 3 cells; give one for each column");
  CHECK_FALSE(log_audio(run, {std::vector{0.5F}, 8000, 2}, "beep").ok());
}

TEST_CASE("a tensor's sample is bounded, and visits every column", "[unit]") {
  CHECK(agent::sampling_stride(0) == 1);
  CHECK(agent::sampling_stride(16'384) == 1);
  for (const std::int64_t columns : {768, 1024, 4096, 11'008}) {
    const std::int64_t size = 4096 * columns;
    const std::int64_t stride = agent::sampling_stride(size);
    CHECK(std::gcd(stride, columns) == 1);
    CHECK(size / stride <= 16'384);
    CHECK(size / stride > 15'000);
  }
}

}  // namespace waypost::test
