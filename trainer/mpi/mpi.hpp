// All that the trainer asks of MPI. It is a module of its own, which base/world.cpp loads only
// under a launcher, because MPI's libraries take over signals and memory functions as soon as they
// load.
#pragma once

#include <span>

namespace waypost::trainer {

/// The calls act on `MPI_COMM_WORLD`, from one thread at a time. An error in MPI ends every rank.
class Mpi {
 public:
  virtual ~Mpi() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  virtual void sum(std::span<float> values) = 0;
  virtual void sum(std::span<double> values) = 0;
  virtual void broadcast(std::span<char> bytes, int from) = 0;
  virtual void finalize() = 0;
  virtual void abort(int status) = 0;
};

}  // namespace waypost::trainer

/// Starts MPI, and returns an object that lives until the process ends. Returns null if this MPI
/// cannot be called from more than one thread.
extern "C" __attribute__((visibility("default"))) waypost::trainer::Mpi* waypost_start_mpi();
