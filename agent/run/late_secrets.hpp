// Handles a secret that a run learns only after it has recorded it, such as a password in the
// command line that a parameter's name later gives away.
//
// Records never change, so the run passes its earlier ones through `store::OutboundFilter` and
// appends corrections: a `redact` event with the masked form of each text or name, and a `secret`
// event for each file that holds the secret. Readers and the uploader obey those events, and so
// need not know the secret.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "store/base/mutex.hpp"

namespace waypost::agent {

class ActiveRun;

/// Decides when to check the records again. Any thread may call it. In a forked child it does
/// nothing.
class LateSecrets {
 public:
  /// `known_count` is how many secrets the redactor knew before the run recorded anything.
  explicit LateSecrets(std::size_t known_count)
      : first_count_(known_count), checked_count_(known_count) {}

  /// Checks the records if the run has learned a secret since the last check. A check reads them
  /// all, so a run that keeps learning secrets, such as signed addresses, spends only one second
  /// plus a hundredth of its time on checks. Past that, a check is deferred unless `is_urgent`. A
  /// check that fails is tried again at the next call.
  void check(ActiveRun& run, bool is_urgent = false) noexcept;

  /// Makes the last check. A leader that has learned any secret checks once more, since the other
  /// ranks may have recorded it meanwhile. Unless `is_preempted`, it reads all of their large files
  /// too.
  void finish(ActiveRun& run, bool is_preempted) noexcept;

  /// Runs a deferred check, and otherwise costs one atomic load. The first such check is urgent,
  /// since the uploader sends the command, the script and the patch once it sees a point.
  void before_points(ActiveRun& run) noexcept {
    if (is_deferred_.load(std::memory_order_relaxed)) [[unlikely]]
      check(run, !has_caught_up_.exchange(true));
  }

 private:
  using Clock = std::chrono::steady_clock;

  store::Mutex mutex_;
  const std::size_t first_count_;
  std::size_t checked_count_ GUARDED_BY(mutex_);
  /// How many bytes of other attempts' large files one check may read.
  std::uint64_t others_bytes_max_ GUARDED_BY(mutex_) = std::uint64_t{1} << 30U;
  const Clock::time_point began_ = Clock::now();
  Clock::duration spent_ GUARDED_BY(mutex_){};
  std::atomic<bool> is_deferred_ = false;
  std::atomic<bool> has_caught_up_ = false;
};

}  // namespace waypost::agent
