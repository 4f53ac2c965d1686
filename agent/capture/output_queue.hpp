// A bounded queue that passes console output to a thread of its own. `waypost run` uses it
// (run/wrapper.hpp), so that a stalled store does not stall the command whose output it records.
#pragma once

#include <functional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <waypost/run.hpp>

#include "store/base/mutex.hpp"

namespace waypost::agent {

/// Any thread may push. The consumer gets the text in the order in which it was pushed.
class OutputQueue {
 public:
  /// All that was pushed since the previous batch.
  struct Batch {
    /// Consecutive writes to one stream are joined.
    std::vector<std::pair<Stream, std::string>> pieces;
    std::size_t bytes = 0;
    std::size_t dropped_bytes = 0;
  };

  /// Starts the thread that calls `consume`, which must not throw. While there is no output,
  /// `consume` gets an empty batch ten times a second, so that it can also poll.
  explicit OutputQueue(std::function<void(const Batch&)> consume);
  /// Waits until everything has been consumed.
  ~OutputQueue();
  OutputQueue(const OutputQueue&) = delete;
  OutputQueue& operator=(const OutputQueue&) = delete;

  /// Copies `text` into the queue. If 32 MiB are waiting, this waits up to ten seconds for the
  /// consumer, and then drops the text and counts it in the next batch's `dropped_bytes`.
  void push(std::string_view text, Stream stream);

 private:
  void drain() EXCLUDES(mutex_);

  std::function<void(const Batch&)> consume_;
  store::Mutex mutex_;
  store::ConditionVariable changed_;
  Batch waiting_ GUARDED_BY(mutex_);
  bool is_closing_ GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace waypost::agent
