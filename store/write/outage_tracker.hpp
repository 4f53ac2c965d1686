// Follows the health of the disk under a `Writer`, and words the warnings about it. An outage
// begins when a write fails or stalls, and ends with the next successful sync. The user gets one
// warning at each of those two moments, however many retries lie between them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "store/base/text.hpp"

namespace waypost::store {

/// A batch that takes longer than this to write counts as a stall.
inline constexpr std::chrono::seconds stall_after{3};

/// The writer's mutex guards the tracker. `Clock` is read only while a batch is being written,
/// which keeps most logging calls from reading it. Tests pass a clock of their own.
template <typename Clock>
class OutageTracker {
 public:
  /// The arguments are used only in warnings.
  OutageTracker(std::string folder, std::size_t queue_bytes)
      : folder_(std::move(folder)), queue_size_(format_bytes(queue_bytes)) {}

  void begin_write() { write_began_ = Clock::now(); }

  /// `failure` says why the write failed, and is empty if it succeeded.
  void end_write(std::string failure) {
    write_began_.reset();
    failure_ = std::move(failure);
    if (is_failing()) begin_outage(failure_);
  }

  /// Called after a successful sync. A successful write proves nothing, since NFS may report a
  /// full disk only at the sync.
  void end_outage() {
    if (std::exchange(in_outage_, false)) warnings_.emplace_back("the store can be written again");
  }

  /// Begins an outage if the current write has stalled. Logging calls do this, because a thread
  /// that is stuck in a system call cannot report it.
  void check_for_stall() {
    if (!in_outage_ && is_stalled()) begin_outage(concat(folder_, " is not answering"));
  }

  void warn_of_drops() {
    warnings_.push_back(concat("the queue of ", queue_size_, " is full: what is logged is ",
                               "dropped, and counted, until the store can be written again"));
  }

  [[nodiscard]] bool is_stalled() const {
    return write_began_ && Clock::now() - *write_began_ > stall_after;
  }
  /// Whether the last write that ended has failed.
  [[nodiscard]] bool is_failing() const { return !failure_.empty(); }
  [[nodiscard]] bool in_outage() const { return in_outage_; }

  /// Says why records are not durable, for a caller whose wait has ended.
  [[nodiscard]] std::string cause() const {
    return is_failing() ? failure_ : concat(folder_, " did not answer in time");
  }

  /// Returns the warnings since the previous call. It allocates nothing.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  void begin_outage(const std::string& reason) {
    if (std::exchange(in_outage_, true)) return;
    warnings_.push_back(concat(reason, ". Training goes on, and up to ", queue_size_,
                               " of records wait in memory"));
  }

  std::string folder_;
  std::string queue_size_;
  std::optional<typename Clock::time_point> write_began_;
  std::string failure_;
  bool in_outage_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace waypost::store
