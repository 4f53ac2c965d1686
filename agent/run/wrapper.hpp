#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <waypost/run.hpp>

namespace waypost::agent {

class OutputQueue;

/// The attempt of `waypost run`: an evaluator that records a command's output and how it ended.
///
/// It makes an experiment before the command starts, so that one which never logs is tracked too.
/// If the command's first run names another key, the attempt moves there with its output, and the
/// empty experiment goes. It uploads only at the end, and only if that run does. If the program
/// switches tracking off and starts no run, the attempt leaves nothing.
///
/// Only the constructor throws.
class WAYPOST_API Wrapper {
 public:
  Wrapper(Options options, const std::vector<std::string>& command);
  ~Wrapper();
  Wrapper(const Wrapper&) = delete;
  Wrapper& operator=(const Wrapper&) = delete;

  /// What the command needs in its environment.
  [[nodiscard]] const std::map<std::string, std::string>& variables() const { return variables_; }
  /// From any thread. It only queues, so that a stalled store stalls neither the command nor its
  /// signals.
  void log_console(std::string_view text, Stream stream) noexcept;
  /// `was_killed` says that a run inside may not have had the time to say how to upload.
  void end(State state, const std::string& error, bool was_killed) noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
  std::map<std::string, std::string> variables_;
  std::unique_ptr<OutputQueue> queue_;
};

}  // namespace waypost::agent
