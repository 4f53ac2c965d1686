// All that a training reports: the progress line, messages, logged metrics and the final totals. On
// a terminal the progress line is redrawn in place. A log file gets it after the first step, and
// then every ten seconds.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/callback.hpp>

namespace waypost::trainer {

/// Every rank has one, so that callers need not test their rank. All but rank 0's are silent.
class Progress {
 public:
  Progress(const TrainingArguments& arguments, bool is_silent);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Starts the time that rates are measured over, so that the time of a resume does not count.
  void start_clock() { start_ = Clock::now(); }
  /// Adds a step's examples and its `Output::count`, both summed over all ranks.
  void count_step(std::int64_t examples, std::int64_t units);
  /// `show` and `show_evaluation` update the progress line, unless that was done a moment ago.
  void show(std::int64_t step, std::int64_t steps, double loss);
  void show_evaluation(std::int64_t done, std::optional<std::int64_t> examples);
  /// `info`, `warn` and `print_evaluation` print lines that stay. A quiet run prints only warnings.
  void info(const std::string& line);
  void warn(const std::string& line);
  void print_evaluation(std::int64_t step, const Metrics& metrics);

  /// Logs each metric to the run, with `prefix` before its name.
  void log(Run& run, const std::string& prefix, const Metrics& metrics, std::int64_t step) const;
  /// Prints the time, the samples per second and the peak memory, and logs them with `log_other`.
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
