#include "trainer/loop/progress.hpp"

#include <unistd.h>

#include <cmath>
#include <fstream>
#include <utility>

#include "store/base/limits.hpp"
#include "store/config/settings.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

using namespace std::chrono_literals;

constexpr const char* erase_line = "\r\x1b[K";

constexpr const char* wrapping_off = "\x1b[?7l";
constexpr const char* wrapping_on = "\x1b[?7h";

std::string format_duration(double seconds) {
  const auto whole = static_cast<std::uint64_t>(std::llround(seconds));
  return concat(whole / 3600, ":", store::zero_padded(whole / 60 % 60, 2), ":",
                store::zero_padded(whole % 60, 2));
}

std::string format_rate(double rate, const std::string& unit) {
  return rate < 100 ? concat(with_decimals(rate, 2), " ", unit, "s/s")
                    : store::pluralize(static_cast<std::uint64_t>(rate), unit) + "/s";
}

/// Reads /proc, because `getrusage` would also count the peak of the process that forked this one.
std::uint64_t peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * store::kibibyte;
}

}  // namespace

Progress::Progress(const TrainingArguments& arguments, bool is_silent)
    : arguments_(&arguments),
      is_silent_(is_silent),
      is_terminal_(isatty(STDERR_FILENO) != 0 && store::get_env("TERM") != "dumb" &&
                   !arguments.tracking.on_message) {}

Progress::~Progress() { erase(); }

double Progress::seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

void Progress::erase() {
  if (std::exchange(is_showing_, false)) std::cerr << erase_line;
}

void Progress::count_step(std::int64_t examples, std::int64_t units) {
  ++steps_;
  examples_ += examples;
  units_ += units;
}

bool Progress::is_time_to_show(bool is_urgent) {
  const Clock::time_point now = Clock::now();
  if (is_silent_ || arguments_->tracking.quiet || (now < next_showing_ && !is_urgent)) return false;
  next_showing_ = now + (is_terminal_ ? 200ms : 10s);
  return true;
}

void Progress::show(std::int64_t step, std::int64_t steps, double loss) {
  if (!is_time_to_show(step == steps)) return;
  const double seconds_per_step = seconds() / static_cast<double>(steps_);
  draw(concat("step ", step, "/", steps, "  loss ", with_decimals(loss), "  ",
              format_rate(static_cast<double>(units_) / seconds(), arguments_->unit), "  ",
              format_duration(seconds_per_step * static_cast<double>(steps - step)), " left"));
}

void Progress::show_evaluation(std::int64_t done, std::optional<std::int64_t> examples) {
  if (is_time_to_show(false))
    draw(concat("evaluating ", done, examples ? concat("/", *examples) : ""));
}

void Progress::draw(const std::string& line) {
  if (!is_terminal_) {
    print(line);
    return;
  }
  // The cursor goes back to the start, so that a warning from the run overwrites the line.
  std::cerr << concat(erase_line, wrapping_off, store::escape_controls(line), wrapping_on, "\r");
  is_showing_ = true;
}

void Progress::print(const std::string& line) {
  if (is_silent_) return;
  erase();
  if (is_terminal_) next_showing_ = start_;
  print_message(arguments_->tracking, line);
}

void Progress::info(const std::string& line) {
  if (!arguments_->tracking.quiet) print(line);
}

void Progress::warn(const std::string& line) { print("waypost: " + line); }

void Progress::print_evaluation(std::int64_t step, const Metrics& metrics) {
  std::string line = concat("step ", step);
  for (const auto& [name, value] : metrics)
    line += concat("  val/", name, " ", with_decimals(value));
  info(line);
}

void Progress::log(Run& run, const std::string& prefix, const Metrics& metrics,
                   std::int64_t step) const {
  if (is_silent_) return;
  // A `Metric` only points at its name, so `names` must not reallocate.
  std::vector<std::string> names;
  names.reserve(metrics.size());
  std::vector<Metric> named;
  for (const auto& [name, value] : metrics)
    named.emplace_back(names.emplace_back(prefix + name), value);
  run.log(named, step);
}

void Progress::report_totals(Run& run) {
  if (is_silent_ || steps_ == 0) return;
  const std::uint64_t peak = peak_memory_bytes();
  const double rate = static_cast<double>(examples_) / seconds();
  run.log_other("train_seconds", seconds());
  run.log_other("train_samples_per_second", rate);
  run.log_other("peak_memory_bytes", peak);
  info(concat(store::pluralize(static_cast<std::uint64_t>(steps_), "step"), " in ",
              format_duration(seconds()), ", ", format_rate(rate, "sample"), ", peak memory ",
              store::format_bytes(peak)));
}

}  // namespace waypost::trainer
