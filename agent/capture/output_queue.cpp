#include "agent/capture/output_queue.hpp"

#include "store/base/limits.hpp"
#include "store/base/threads.hpp"

namespace waypost::agent {

OutputQueue::OutputQueue(std::function<void(const Batch&)> consume)
    : consume_(std::move(consume)),
      thread_(store::start_thread_without_signals([this] { drain(); })) {}

OutputQueue::~OutputQueue() {
  {
    const store::MutexLock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void OutputQueue::push(std::string_view text, Stream stream) {
  const store::MutexLock lock(mutex_);
  // Once text has been dropped the consumer is known to be stuck, so later calls do not wait again.
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(waiting_.dropped_bytes == 0 ? 10 : 0);
  while (waiting_.bytes >= store::queue_bytes_max && changed_.wait_until(mutex_, deadline)) {
  }
  if (waiting_.bytes >= store::queue_bytes_max) {
    waiting_.dropped_bytes += text.size();
    return;
  }
  if (waiting_.pieces.empty() || waiting_.pieces.back().first != stream)
    waiting_.pieces.emplace_back(stream, "");
  waiting_.pieces.back().second += text;
  waiting_.bytes += text.size();
  changed_.notify_all();
}

void OutputQueue::drain() {
  mutex_.lock();
  while (!is_closing_ || waiting_.bytes > 0) {
    const auto next_poll = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
    if (waiting_.bytes == 0) changed_.wait_until(mutex_, next_poll);
    const Batch batch = std::exchange(waiting_, {});
    changed_.notify_all();
    mutex_.unlock();
    consume_(batch);
    mutex_.lock();
  }
  mutex_.unlock();
}

}  // namespace waypost::agent
