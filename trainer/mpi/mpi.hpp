#pragma once

#include <span>

// All that the trainer asks of MPI. It is a module of its own, loaded only under a launcher,
// because MPI's libraries take over signals and memory functions as soon as they are loaded.
namespace waypost::trainer {

/// A failure ends every rank, as is MPI's way.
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

/// Starts MPI. Null if that cannot be called from more than one thread.
extern "C" __attribute__((visibility("default"))) waypost::trainer::Mpi* waypost_start_mpi();
