// The processes of a training, and their life in a cluster: `World` is the group of ranks with its
// collective operations, and `StopSignals` turns a scheduler's warning into an orderly stop.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <waypost/error.hpp>

namespace waypost {

/// The exit status of a program that was preempted and has saved its checkpoint: `EX_TEMPFAIL`.
inline constexpr int preempted_exit_status = 75;

/// The ranks that train one model. It is a cheap handle that may be copied. The methods from `sum`
/// to `together` are collective: every rank calls them in the same order, from one thread at a
/// time.
class WAYPOST_API World {
 public:
  /// A world of this process alone.
  World() = default;

  /// Returns the ranks that `torchrun`, `srun` or `mpirun` started, or this process alone without a
  /// launcher. The first call connects them and, unless `OMP_NUM_THREADS` is set, divides the cores
  /// among them. From then on, a rank that dies or fails alone ends the others, with status 1.
  /// Throws `invalid` if several tasks were started that cannot find each other.
  static World launched();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// This rank's number among the ranks on its host.
  [[nodiscard]] int local_rank() const { return local_rank_; }

  /// Replaces each value by its sum over all ranks.
  void sum(std::span<float> values) const;
  void sum(std::span<double> values) const;
  /// Gives every rank the bytes or the text of rank 0.
  void broadcast(std::span<char> bytes) const;
  [[nodiscard]] std::string broadcast(std::string text) const;
  /// Returns the texts of all ranks, by rank.
  [[nodiscard]] std::vector<std::string> gather(std::string text) const;
  /// Runs `work`, and waits for all ranks. If it threw on any rank, this throws on every one: the
  /// same exception where it was thrown, and elsewhere an `Error` with its message.
  void together(const std::function<void()>& work) const;
  /// Whether the last `together` threw on all of several ranks, so that only one need print the
  /// error.
  static bool has_failed_together();

 private:
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
};

/// While one of these exists, SIGTERM, SIGUSR1 and SIGINT only ask the trainer to stop, though a
/// second SIGINT ends the process. `Trainer::train` has one. A program with a long set-up can
/// make its own earlier, on its main thread, so that a signal during the set-up counts too.
class WAYPOST_API StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  /// Whether one of the signals has reached this process. Any thread may ask.
  static bool has_come();

 private:
  struct SavedActions;
  std::unique_ptr<SavedActions> saved_;
};

}  // namespace waypost
