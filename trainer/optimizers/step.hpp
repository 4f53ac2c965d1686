#pragma once

#include <vector>

#include <waypost/trainer/optimizers.hpp>

#include "trainer/optimizers/entry.hpp"

namespace waypost {

/// Sorts one step's tensors by who will update them. Its lists keep their memory between steps.
class FusedOptimizer::Step {
 public:
  explicit Step(const FusedOptions& options) : options_(options) {}

  [[nodiscard]] const FusedOptions& options() const { return options_; }

  void gather(FusedOptimizer& optimizer);
  [[nodiscard]] double sum_of_squares() const;
  void apply(double gradient_scale);
  /// Lets go of the copies.
  void clear();

 private:
  struct KernelBatch {
    std::vector<trainer::Entry> entries;
    std::vector<kernels::Update> updates;
  };

  void add(const trainer::GroupSettings& settings, const torch::Tensor& parameter,
           trainer::FusedState& state);
  [[nodiscard]] bool is_for_cuda_kernel(const torch::Tensor& parameter) const;

  FusedOptions options_;
  std::uint64_t gather_count_ = 0;
  std::vector<trainer::GroupSettings> groups_;
  KernelBatch on_cpu_;
  KernelBatch on_gpu_;
  std::vector<trainer::Entry> for_libtorch_;
};

}  // namespace waypost
