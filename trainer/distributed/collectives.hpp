// The collective operations on tensors, which is all that the training loop knows of how gradients
// and weights travel. NCCL does them between GPUs (nccl.cpp), and otherwise the host's transport.
#pragma once

#include <functional>
#include <memory>

#include <torch/types.h>
#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/world.hpp>

namespace waypost::trainer {

/// An operation starts at once, runs beside its caller, and changes its contiguous tensor in place.
/// Every rank starts the same operations in the same order, and completes them all before it next
/// uses the `World`.
class Collectives {
 public:
  /// Completes an operation, and must be called once. With NCCL it is the GPU's current stream that
  /// waits, and not the host.
  using Wait = std::function<void()>;

  virtual ~Collectives() = default;

  /// `nccl`, `mpi` or `tcp`, or `none` for one rank on its own.
  [[nodiscard]] virtual const char* name() const = 0;
  [[nodiscard]] virtual Wait all_reduce(const torch::Tensor& values) = 0;
  /// The next two take a flat tensor with one part for each rank, as `Transport`'s do.
  [[nodiscard]] virtual Wait reduce_scatter(const torch::Tensor& parts) = 0;
  [[nodiscard]] virtual Wait all_gather(const torch::Tensor& parts) = 0;
  /// Gives every rank the values of rank 0.
  [[nodiscard]] virtual Wait broadcast(const torch::Tensor& values) = 0;
};

/// Collective. Returns the fastest kind that all ranks' devices can use.
std::unique_ptr<Collectives> make_collectives(const World& world, torch::Device device,
                                              const TrainingArguments& arguments);

/// Collective. Returns null unless this LibTorch has NCCL, and each rank has a whole GPU to itself.
std::unique_ptr<Collectives> make_nccl_collectives(const World& world, torch::Device device,
                                                   std::int64_t timeout_seconds);

/// Collective. Overwrites every rank's tensors with the values of rank 0.
void copy_from_rank_0(const std::vector<torch::Tensor>& tensors, const World& world,
                      Collectives& collectives);

}  // namespace waypost::trainer
