// A queue that hands work from one thread to another. The loader's thread passes batches to the
// training loop through one, and the loop passes checkpoints to the writer's thread.
#pragma once

#include <deque>
#include <optional>

#include "store/base/mutex.hpp"

namespace waypost::trainer {

/// Any thread may call any method. Whoever owns a thread that waits here must call `close` before
/// joining that thread.
template <typename Item>
class BlockingQueue {
 public:
  /// Never waits. A producer that must not run far ahead calls `wait_for_room` afterwards.
  void push(Item item) {
    const store::MutexLock lock(mutex_);
    items_.push_back(std::move(item));
    changed_.notify_all();
  }

  /// Waits until fewer than `capacity` items are queued. Returns false if the queue is closed.
  bool wait_for_room(std::size_t capacity) {
    const store::MutexLock lock(mutex_);
    while (items_.size() >= capacity && !is_closed_) changed_.wait(mutex_);
    return !is_closed_;
  }

  /// Waits for the oldest item. Returns nothing once the queue is both closed and empty.
  std::optional<Item> pop() {
    const store::MutexLock lock(mutex_);
    while (items_.empty() && !is_closed_) changed_.wait(mutex_);
    if (items_.empty()) return std::nullopt;
    std::optional<Item> item = std::move(items_.front());
    items_.pop_front();
    changed_.notify_all();
    return item;
  }

  /// Ends all waiting. Items that are already queued can still be popped.
  void close() {
    const store::MutexLock lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

 private:
  store::Mutex mutex_;
  store::ConditionVariable changed_;
  std::deque<Item> items_ GUARDED_BY(mutex_);
  bool is_closed_ GUARDED_BY(mutex_) = false;
};

}  // namespace waypost::trainer
