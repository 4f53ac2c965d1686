#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace waypost::trainer {

/// The progress line on stderr. A terminal has it redrawn in place; a log file gets it after the
/// first step and then every ten seconds.
class Progress {
 public:
  Progress(std::int64_t steps_done, std::int64_t steps, std::int64_t tokens_a_step);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(std::int64_t step, double loss);
  /// Prints a line that stays.
  void say(const std::string& line);

 private:
  using Clock = std::chrono::steady_clock;

  void erase();

  std::int64_t first_step_;
  std::int64_t steps_;
  std::int64_t tokens_a_step_;
  bool is_terminal_;
  bool is_showing_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_showing_ = start_;
};

/// With four decimals.
std::string format_loss(double loss);

}  // namespace waypost::trainer
