// The records that a `Writer` has accepted and its thread has not yet written, and the count of
// those that were dropped for lack of room. The queue only keeps the accounts: the writer decides
// when to wait and when to drop, and guards the queue with its mutex.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "store/base/limits.hpp"
#include "store/format/events.hpp"

namespace waypost::store {

class RecordQueue {
 public:
  /// Whole encoded records, joined into blocks so that one `write` stores many of them.
  using Blocks = std::deque<std::string>;

  /// Copies `record` to the end of the queue. A large record gets a block of its own size.
  void push(std::string_view record) {
    constexpr std::size_t block_bytes = 64 * kibibyte;
    if (blocks_.empty() || blocks_.back().size() + record.size() > blocks_.back().capacity()) {
      blocks_.emplace_back().reserve(record.size() > block_bytes / 8 ? record.size() : block_bytes);
    }
    blocks_.back() += record;
    bytes_ += record.size();
  }

  /// Removes all blocks. Their bytes still count until they are passed to `release`, because the
  /// journal keeps them in memory until a sync succeeds.
  Blocks take_blocks() { return std::exchange(blocks_, {}); }
  void release(std::size_t bytes) { bytes_ -= bytes; }

  /// Removes and releases blocks from the front for as long as `try_write(block)` returns true.
  /// Returns whether the queue is then empty.
  bool drain(const auto& try_write) {
    for (; !empty() && try_write(blocks_.front()); blocks_.pop_front()) {
      release(blocks_.front().size());
    }
    return empty();
  }

  [[nodiscard]] bool empty() const { return blocks_.empty(); }
  /// The bytes that are queued, or were taken and are not yet released.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// Counts one dropped record, which held this many points.
  void count_drop(std::size_t points) {
    dropped_.points += points;
    ++dropped_.records;
  }

  /// All drops so far.
  [[nodiscard]] const DroppedEvent& dropped() const { return dropped_; }

  /// Returns the drops since the previous call, or nothing if there were none.
  std::optional<DroppedEvent> take_new_drops() {
    const DroppedEvent before = std::exchange(drops_taken_, dropped_);
    if (before.records == dropped_.records) return std::nullopt;
    return DroppedEvent{dropped_.points - before.points, dropped_.records - before.records};
  }

 private:
  Blocks blocks_;
  std::size_t bytes_ = 0;
  DroppedEvent dropped_;
  DroppedEvent drops_taken_;
};

}  // namespace waypost::store
