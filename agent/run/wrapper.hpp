// The tracking side of `waypost run`, which records a command's output and how it ended.
// tools/cli/recording/run.cpp runs the command itself. The wrapper hears from the programs inside
// it through start/wrapper_channel.hpp, and wrapper_attempt.hpp creates and deletes its attempts.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <waypost/run.hpp>

namespace waypost::agent {

class OutputQueue;

/// The wrapper is an evaluator's attempt. It creates an experiment before the command starts, so
/// that a command that never logs is tracked too. If the command's first run names another key, the
/// attempt moves there with its output, and the empty experiment is deleted. The wrapper uploads
/// only at the end, and only if that run does. If the program switches tracking off and starts no
/// run, the wrapper leaves nothing behind.
class WAYPOST_API Wrapper {
 public:
  /// Starts the attempt, but not `command`. Throws `Error` as `waypost::start` does. No other call
  /// throws: a later failure is a warning.
  Wrapper(Options options, const std::vector<std::string>& command);
  ~Wrapper();
  Wrapper(const Wrapper&) = delete;
  Wrapper& operator=(const Wrapper&) = delete;

  /// Returns the variables that the caller must add to the command's environment.
  [[nodiscard]] const std::map<std::string, std::string>& variables() const { return variables_; }
  /// Queues the command's output, so that a stalled store stalls neither the command nor its
  /// signals. Any thread may call this, but only before `end`.
  void log_console(std::string_view text, Stream stream) noexcept;
  /// Records the queued output and how the command ended, and then uploads. Call it once.
  /// `was_killed` says that a run inside may have had no time to tell the user how to upload.
  void end(State state, const std::string& error, bool was_killed) noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
  std::map<std::string, std::string> variables_;
  std::unique_ptr<OutputQueue> queue_;
};

}  // namespace waypost::agent
