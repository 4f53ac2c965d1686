#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <waypost/run.hpp>

namespace waypost::agent {

/// Hands output to a thread of its own. With 32 MiB waiting, `push` waits for a thread that is
/// making progress, and otherwise drops its text, which is counted.
class OutputQueue {
 public:
  struct Batch {
    std::vector<std::pair<Stream, std::string>> pieces;
    std::size_t bytes = 0;
    std::size_t dropped_bytes = 0;
  };

  /// `take` must not throw. With no output, it still gets an empty batch ten times a second.
  explicit OutputQueue(std::function<void(const Batch&)> take);
  /// Waits until all has been taken.
  ~OutputQueue();
  OutputQueue(const OutputQueue&) = delete;
  OutputQueue& operator=(const OutputQueue&) = delete;

  void push(std::string_view text, Stream stream);

 private:
  void drain();

  std::function<void(const Batch&)> take_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Batch waiting_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace waypost::agent
