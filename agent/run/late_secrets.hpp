#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

namespace waypost::agent {

class ActiveRun;

/// Deals with a secret that a run learns after it has recorded it, such as a password in the
/// command line that only a parameter's name gives away.
///
/// The run then passes its earlier records through the gate. It records a masked version of each
/// text that had the secret, and a mark for each file that holds it. Readers and the uploader go by
/// those, so they need not know the secret. Any thread may call it.
class LateSecrets {
 public:
  /// `known_count` secrets were known before the run recorded anything.
  explicit LateSecrets(std::size_t known_count)
      : first_count_(known_count), checked_count_(known_count) {}

  /// Checks the records if the run has learned a secret since the last check. A check reads them
  /// all, so a run that keeps learning secrets, such as signed addresses, spends only a second and
  /// a hundredth of its time on checks. The rest is put off, unless `is_urgent`. It never throws.
  void check(ActiveRun& run, bool is_urgent = false) noexcept;

  /// At the end. A leader that has learned any secret looks once more, since the other ranks may
  /// have recorded it meanwhile. Unless it is being preempted, it reads all of their files too.
  void finish(ActiveRun& run, bool is_in_a_hurry) noexcept;

  /// Catches up on a check that was put off. The first time that is urgent, since the uploader
  /// sends the command, the script and the patch once it sees a point.
  void before_points(ActiveRun& run) noexcept {
    if (is_put_off_.load(std::memory_order_relaxed)) [[unlikely]]
      check(run, !has_caught_up_.exchange(true));
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;
  std::size_t first_count_;
  std::size_t checked_count_;
  /// How much a check reads of the large files of other attempts.
  std::uint64_t others_bytes_max_ = std::uint64_t{1} << 30U;
  Clock::time_point began_ = Clock::now();
  Clock::duration spent_{};
  std::atomic<bool> is_put_off_ = false;
  std::atomic<bool> has_caught_up_ = false;
};

}  // namespace waypost::agent
