#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/callback.hpp>

namespace waypost::trainer {

/// What a training tells its user, on rank 0. A terminal has the progress line redrawn in place; a
/// log file gets it after the first step and then every ten seconds.
class Progress {
 public:
  Progress(const TrainingArguments& arguments, bool is_silent);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Adds a step's examples and its `Output::count`, of all ranks.
  void count_step(std::int64_t examples, std::int64_t units);
  void show(std::int64_t step, std::int64_t steps, double loss);
  void show_evaluation(std::int64_t done, std::optional<std::int64_t> examples);
  /// These print lines that stay. A quiet run has only the warnings.
  void info(const std::string& line);
  void warn(const std::string& line);
  void print_evaluation(std::int64_t step, const Metrics& metrics);

  /// Prints the time, the samples a second and the peak memory, and logs them as others.
  void report_totals(Run& run);

  [[nodiscard]] std::int64_t steps_taken() const { return steps_; }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double seconds() const;
  bool is_time_to_show(bool is_urgent);
  void draw(const std::string& line);
  void print(const std::string& line);
  void erase();

  const TrainingArguments* arguments_;
  bool is_silent_;
  bool is_terminal_;
  bool is_showing_ = false;
  std::int64_t steps_ = 0;
  std::int64_t examples_ = 0;
  std::int64_t units_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_showing_ = start_;
};

}  // namespace waypost::trainer
