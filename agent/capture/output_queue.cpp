#include "agent/capture/output_queue.hpp"

#include "store/base/limits.hpp"
#include "store/base/threads.hpp"

namespace waypost::agent {

OutputQueue::OutputQueue(std::function<void(const Batch&)> take)
    : take_(std::move(take)), thread_(store::start_thread_without_signals([this] { drain(); })) {}

OutputQueue::~OutputQueue() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void OutputQueue::push(std::string_view text, Stream stream) {
  std::unique_lock lock(mutex_);
  const std::chrono::seconds patience(waiting_.dropped_bytes == 0 ? 10 : 0);
  if (!changed_.wait_for(lock, patience,
                         [this] { return waiting_.bytes < store::queue_bytes_max; })) {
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
  std::unique_lock lock(mutex_);
  while (!is_closing_ || waiting_.bytes > 0) {
    changed_.wait_for(lock, std::chrono::milliseconds(100),
                      [this] { return is_closing_ || waiting_.bytes > 0; });
    const Batch batch = std::exchange(waiting_, {});
    changed_.notify_all();
    lock.unlock();
    take_(batch);
    lock.lock();
  }
}

}  // namespace waypost::agent
