#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include <torch/types.h>
#include <waypost/trainer/world.hpp>

namespace waypost::trainer {

/// Sums the gradients of all ranks. They are cut into buckets, the last layers first, and a thread
/// sums each bucket as soon as the backward pass has filled it. With one rank it does nothing.
class GradientAllReduce {
 public:
  GradientAllReduce(const std::vector<torch::Tensor>& parameters, const World& world);
  ~GradientAllReduce();
  GradientAllReduce(const GradientAllReduce&) = delete;
  GradientAllReduce& operator=(const GradientAllReduce&) = delete;

  static bool covers(const std::vector<torch::Tensor>& parameters);

  /// Before a step's last backward pass. From here to `finish`, nothing else may use the world.
  void expect_last_pass() { is_last_pass_ = true; }
  /// Once a step on every rank, also on one that had no batch or has failed. A parameter that no
  /// rank has used is left without a gradient.
  void finish();

 private:
  class Hook;

  struct Slot {
    torch::Tensor parameter;
    /// Its part of the bucket, which is on the CPU whatever the device.
    torch::Tensor view;
    std::size_t bucket = 0;
    bool is_filled = false;
  };

  struct Bucket {
    torch::Tensor values;
    std::size_t slots = 0;
    std::size_t filled = 0;
  };

  void add_bucket(const std::vector<torch::Tensor>& parameters);
  void fill(Slot& slot);
  void sum_buckets(const std::stop_token& stop);

  World world_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  bool is_last_pass_ = false;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::size_t buckets_summed_ = 0;
  std::jthread thread_;
};

}  // namespace waypost::trainer
