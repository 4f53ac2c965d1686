// The collective operations on the host's memory, which MPI and TCP each provide. `World` uses them
// for the ranks' decisions, and collectives.hpp for tensors that NCCL does not carry.
#pragma once

#include <span>

namespace waypost::trainer {

/// Every rank makes the same calls in the same order, from one thread at a time. A call waits until
/// it is done, and never throws: if a rank is lost, the process ends.
class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual const char* name() const = 0;
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Gives every rank the same bits.
  virtual void all_reduce(std::span<float> values) = 0;
  virtual void all_reduce(std::span<double> values) = 0;
  /// The next two take one part for each rank, all of the same size. After `reduce_scatter`, only
  /// this rank's part is defined, and holds the sum.
  virtual void reduce_scatter(std::span<float> parts) = 0;
  virtual void all_gather(std::span<char> parts) = 0;
  /// Gives every rank the bytes of rank 0.
  virtual void broadcast(std::span<char> bytes) = 0;
  /// Is called at `exit`. An orderly exit is one that all ranks are making.
  virtual void end(int /*status*/, bool /*is_orderly*/) {}
};

}  // namespace waypost::trainer

/// Starts MPI, and returns an object that lives until the process ends. Returns null if this MPI
/// cannot be called from more than one thread. It is in a module of its own, which is loaded only
/// under MPI's launchers, because MPI's libraries take over signals and memory functions.
extern "C" __attribute__((visibility("default"))) waypost::trainer::Transport* waypost_start_mpi();
