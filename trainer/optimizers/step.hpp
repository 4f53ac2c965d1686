// One step of a `FusedOptimizer`. It sorts the parameters by what will update them: the CPU kernel,
// the CUDA kernel or LibTorch's op. A new update rule needs its options read in step.cpp, its
// arithmetic in kernels/update-inl.hpp, and its op in by_libtorch.cpp.
#pragma once

#include <vector>

#include <waypost/trainer/optimizers.hpp>

#include "trainer/optimizers/entry.hpp"

namespace waypost {

/// A step is `gather`, then `apply` or else `sum_of_squares` and a `clip_`, and then `clear`. The
/// object is reused, so that its lists keep their memory between steps.
class FusedOptimizer::Step {
 public:
  explicit Step(const FusedOptions& options) : options_(options) {}

  [[nodiscard]] const FusedOptions& options() const { return options_; }

  /// Lists each parameter that has a gradient, and creates its state if it has none.
  void gather(FusedOptimizer& optimizer);
  /// Returns the squared norm of all gathered gradients, as one element on the parameters' device.
  /// That is the CPU if any of them is there.
  [[nodiscard]] torch::Tensor sum_of_squares() const;
  /// Updates the weights and the state, as if the gradients were multiplied by `gradient_scale`,
  /// and by the one number in `factor` if that is defined. If it is NaN, only the step is counted.
  /// The CPU kernel takes no such factor.
  void apply(double gradient_scale, const torch::Tensor& factor = {});
  /// Applies the step with its clipping and returns the norm, or only returns it if it is not
  /// finite.
  double clip_on_host(double squares, double norm_max, double scale);
  /// Does the same with LibTorch's ops, so that the host need not know the norm.
  torch::Tensor clip_on_device(const torch::Tensor& squares, double norm_max, double scale);
  /// Whether a norm on this device can be left there.
  [[nodiscard]] bool can_clip_on(torch::Device device) const {
    return !device.is_cpu() || options_.uses_libtorch_op;
  }
  /// Empties the lists, which frees the entries' copies of weights and gradients.
  void clear();

 private:
  /// The work for one kernel. The two lists have the same length and order.
  struct KernelBatch {
    std::vector<trainer::Entry> entries;
    std::vector<kernels::Update> updates;
  };

  void add(const trainer::GroupSettings& settings, const torch::Tensor& parameter,
           trainer::FusedState& state);
  [[nodiscard]] bool is_for_cuda_kernel(const torch::Tensor& parameter) const;

  FusedOptions options_;
  std::uint64_t gather_count_ = 0;
  /// Where the norm is added up.
  torch::Device device_ = torch::kCPU;
  std::vector<trainer::GroupSettings> groups_;
  KernelBatch on_cpu_;
  KernelBatch on_gpu_;
  std::vector<trainer::Entry> for_libtorch_;
};

}  // namespace waypost
