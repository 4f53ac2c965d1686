// Tests what is kept of console output that has escape sequences and progress bars.
#include <algorithm>

#include <catch2/catch_test_macros.hpp>

#include "agent/capture/terminal_filter.hpp"
#include "store/read/experiment.hpp"
#include "tests/store/scratch.hpp"

namespace waypost::test {
namespace {

/// What a run keeps of this output, if it comes in pieces of this size.
std::string kept_of(std::string_view output, std::size_t piece_bytes) {
  const Scratch scratch;
  Run run = scratch.start();
  for (std::size_t at = 0; at < output.size(); at += piece_bytes)
    run.log_console(output.substr(at, piece_bytes));
  run.end();
  const store::Experiment experiment(scratch.folder());
  std::string kept;
  experiment.for_each_event(store::EventGroup::output, [&](const store::HistoryEvent& event) {
    kept += experiment.data_of(event);
  });
  return kept;
}

TEST_CASE("console output is kept as a terminal would show it, however it is cut") {
  for (const auto& [output, shown] : std::vector<std::pair<std::string, std::string>>{
           {"one\n\ntwo\tx", "one\n\ntwo\tx\n"},
           {"one\r\ntwo\r\n", "one\ntwo\n"},
           {"\r1%\r50%\r100%\ndone\n", "100%\ndone\n"},
           {"1%\r50%\r", "50%\n"},
           {"\x1B[1;31mred\x1B[0m\x1B(B \x1B]0;title\a\x1B]8;;x\x1B\\é\n", "red é\n"},
           {"1/é\b\b\b2/2\n", "2/2\n"},
           {"\router 1\n\rinner 1\x1B[A\n\rinner 2\x1B[A\router 2\n\n", "outer 2\ninner 2\n"},
           {"\r\x1B[2Ka 1\nb 1\r\x1B[2K\x1B[1A\x1B[2Ka 2\nb 2\n", "a 2\nb 2\n"},
           {"\x1B[999999999999999999999Atop\n\x1B[", "top\n"}}) {
    for (const std::size_t piece_bytes : {1U, 3U, 1000U})
      CHECK(kept_of(output, piece_bytes) == shown);
  }
}

TEST_CASE("a bar that is drawn for long is copied out now and then, and less often as it ages",
          "[unit]") {
  agent::TerminalFilter console;
  const auto draw = [&](int first, int last) {
    std::string kept;
    for (int second = first; second <= last; ++second) {
      kept += console.write("\r" + std::to_string(second),
                            agent::TerminalFilter::Clock::time_point(std::chrono::seconds(second)));
    }
    return kept;
  };
  CHECK(draw(0, 9).empty());
  CHECK(draw(10, 36) == "10\n20\n30\n");
  draw(37, 3600);
  CHECK(std::ranges::count(draw(3601, 7200), '\n') == 12);
  CHECK(console.finish() == "7200\n");
}

TEST_CASE("a line with no end does not grow without limit, and is kept whole") {
  const std::string line(3'000'000, 'x');
  CHECK(kept_of(line, 65'536) == line + "\n");
}

}  // namespace
}  // namespace waypost::test
