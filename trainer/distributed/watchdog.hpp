// Ends the job when a rank dies or hangs, and names that rank. MPI and NCCL would wait for ever, or
// fail without saying for whom they waited.
//
// The ranks form a ring, in which a thread of each sends the next a heartbeat every second.
// - If the connection closes with no goodbye, the previous rank has died.
// - If the heartbeats stop, it is frozen or cut off.
// - A rank that has waited too long in a collective operation sends a query round the ring. The
//   first rank that is not waiting is the one that hangs.
// The verdict goes round the ring too. Each rank records it and exits with 1, since its training
// thread may be in a call that never returns.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "store/base/mutex.hpp"
#include "trainer/distributed/sockets.hpp"

namespace waypost::trainer {

/// A process has one, which is never destroyed. Any thread may call it. Its times count heartbeats,
/// so the time for which a whole job is suspended does not count.
class Watchdog {
 public:
  static Watchdog& of_process();

  /// Marks a wait for other ranks, for as long as it exists.
  struct Waiting {
    Waiting();
    ~Waiting();
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
  };

  /// Limits such waits to `seconds` for as long as it exists. At other times a wait may be of any
  /// length, as it is while rank 0 tokenizes the data.
  struct WaitLimit {
    explicit WaitLimit(std::int64_t seconds);
    ~WaitLimit();
    WaitLimit(const WaitLimit&) = delete;
    WaitLimit& operator=(const WaitLimit&) = delete;
  };

  /// Starts the thread. `ring` has a distance of 1, and `hosts` has each rank's host.
  void start(Link ring, int rank, std::vector<std::string> hosts);
  /// Sets the function that records a verdict, or removes it.
  void set_recorder(std::function<void(const std::string&)> recorder);
  /// Tells the next rank that this one is about to exit in good order.
  void say_goodbye() const { send_line("."); }
  /// Ends the process after the connection to `rank` has broken. That rank may only have followed
  /// another, so a verdict from the ring is given time to arrive first.
  [[noreturn]] void lose(int rank);
  /// Ends the job for an error of this rank that has left it out of step with the others.
  [[noreturn]] void fail(const std::string& cause);

 private:
  Watchdog() = default;

  void watch();
  /// Reads and handles what the previous rank has sent. Returns whether that was anything.
  bool receive();
  void handle(const std::string& line);
  void send_line(const std::string& line) const;
  [[nodiscard]] std::string name_of(int rank) const;
  [[nodiscard]] int previous_rank() const;
  [[noreturn]] void end_job(const std::string& verdict, bool is_own);

  // These three do not change after `start`.
  Link ring_;
  int rank_ = 0;
  std::vector<std::string> hosts_;

  std::atomic<int> waits_open_ = 0;
  std::atomic<std::uint64_t> waits_done_ = 0;
  std::atomic<bool> are_waits_limited_ = false;
  /// The last limit that was set. Heartbeats must keep to it at all times. 0 is no limit.
  std::atomic<std::int64_t> timeout_seconds_ = 1800;

  // These three belong to the thread.
  std::string received_;
  bool has_previous_left_ = false;
  bool is_previous_closed_ = false;

  store::Mutex mutex_;
  std::function<void(const std::string&)> recorder_ GUARDED_BY(mutex_);
};

}  // namespace waypost::trainer
