// Sums the gradients of all ranks while the backward pass is still running, as PyTorch's
// DistributedDataParallel does. The parameters are grouped into buckets, the last layers first. A
// hook copies each finished gradient into its bucket, and a thread all-reduces each full bucket.
#pragma once

#include <thread>
#include <vector>

#include <torch/types.h>
#include <waypost/trainer/world.hpp>

#include "store/base/mutex.hpp"

namespace waypost::trainer {

/// An object hooks the parameters for as long as it exists. With one rank it does nothing.
class GradientAllReduce {
 public:
  /// Every rank must give the same parameters in the same order, which should be the model's.
  GradientAllReduce(const std::vector<torch::Tensor>& parameters, const World& world);
  ~GradientAllReduce();
  GradientAllReduce(const GradientAllReduce&) = delete;
  GradientAllReduce& operator=(const GradientAllReduce&) = delete;

  /// Whether all of these parameters are hooked. One that was frozen at construction is not.
  static bool covers(const std::vector<torch::Tensor>& parameters);

  /// Call this before a step's last backward pass. The thread then uses the world, so nothing else
  /// may until `finish` has returned.
  void expect_last_pass() { is_last_pass_ = true; }
  /// Collective. Waits for the sums, and makes them the parameters' gradients. Every rank calls it
  /// once in each step, even one that had no batch or has failed. A parameter that no rank has used
  /// is left without a gradient.
  void finish();

 private:
  class Hook;

  struct Slot {
    torch::Tensor parameter;
    /// The parameter's part of its bucket, which is in fp32 on the CPU whatever the device.
    torch::Tensor view;
    std::size_t bucket = 0;
    bool is_filled = false;
  };

  struct Bucket {
    torch::Tensor values;
    std::size_t slots = 0;
  };

  void add_bucket(const std::vector<torch::Tensor>& parameters);
  void fill(Slot& slot);
  void sum_buckets();
  /// Waits until the next bucket is full. Returns null once this object is being destroyed.
  const Bucket* next_full_bucket() EXCLUDES(mutex_);
  void wait_for_sums() EXCLUDES(mutex_);

  World world_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  bool is_last_pass_ = false;

  store::Mutex mutex_;
  store::ConditionVariable changed_;
  /// For each bucket, the number of slots that have been filled in this step.
  std::vector<std::size_t> filled_ GUARDED_BY(mutex_);
  std::size_t buckets_summed_ GUARDED_BY(mutex_) = 0;
  bool is_closing_ GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace waypost::trainer
