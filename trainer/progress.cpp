#include "trainer/progress.hpp"

#include <unistd.h>

#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::trainer {
namespace {

using namespace std::chrono_literals;
using store::concat;

constexpr const char* erase_line = "\r\x1b[K";

constexpr const char* wrapping_off = "\x1b[?7l";
constexpr const char* wrapping_on = "\x1b[?7h";

std::string format_duration(double seconds) {
  const auto whole = static_cast<std::uint64_t>(std::llround(seconds));
  return concat(whole / 3600, ":", store::zero_padded(whole / 60 % 60, 2), ":",
                store::zero_padded(whole % 60, 2));
}

}  // namespace

std::string format_loss(double loss) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(4) << loss;
  return text.str();
}

Progress::Progress(std::int64_t steps_done, std::int64_t steps, std::int64_t tokens_a_step)
    : first_step_(steps_done),
      steps_(steps),
      tokens_a_step_(tokens_a_step),
      is_terminal_(isatty(STDERR_FILENO) != 0 && store::variable("TERM") != "dumb") {}

Progress::~Progress() { erase(); }

void Progress::erase() {
  if (std::exchange(is_showing_, false)) std::cerr << erase_line;
}

void Progress::update(std::int64_t step, double loss) {
  const Clock::time_point now = Clock::now();
  if (now < next_showing_ && step != steps_) return;
  next_showing_ = now + (is_terminal_ ? 200ms : 10s);
  const double seconds_a_step =
      std::chrono::duration<double>(now - start_).count() / static_cast<double>(step - first_step_);
  const auto rate =
      static_cast<std::uint64_t>(static_cast<double>(tokens_a_step_) / seconds_a_step);
  const std::string line =
      concat("step ", step, "/", steps_, "  loss ", format_loss(loss), "  ",
             store::count_of(rate, "token"), "/s  ",
             format_duration(seconds_a_step * static_cast<double>(steps_ - step)), " left");
  // The cursor goes back to the start, so that a warning from the run overwrites the line.
  std::cerr << (is_terminal_ ? concat(erase_line, wrapping_off, line, wrapping_on, "\r")
                             : line + "\n");
  is_showing_ = is_terminal_;
}

void Progress::say(const std::string& line) {
  erase();
  if (is_terminal_) next_showing_ = start_;
  std::cerr << store::printable(line) + "\n";
}

}  // namespace waypost::trainer
