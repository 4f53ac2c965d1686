// Sums the gradients of all ranks while the backward pass is still running. A hook moves each
// finished gradient into its bucket, and each full bucket is sent off at once.
//
// - Without sharding, this is what PyTorch's DistributedDataParallel does. Gradients add up on
//   their rank until a step's last pass, and an all-reduce then gives every rank the sums.
// - With sharding, it is ZeRO's stage 2. In every pass, a reduce-scatter gives each rank only its
//   part of each bucket. The rank updates that part of the weights, and an all-gather shares it.
#pragma once

#include <deque>
#include <vector>

#include "trainer/distributed/buckets.hpp"
#include "trainer/distributed/collectives.hpp"

namespace waypost::trainer {

/// An object hooks the parameters for as long as it exists. With no buckets it does nothing. From a
/// step's first `run_pass` until `finish` has returned, nothing else may use the world.
class GradientReducer {
 public:
  /// A step has at most `passes` backward passes. `collectives` must outlive this object.
  GradientReducer(std::vector<Bucket> buckets, std::int64_t passes, const World& world,
                  Collectives& collectives);
  ~GradientReducer();
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;

  /// Whether these parameters' gradients are summed. One that was frozen at the start is not.
  [[nodiscard]] bool covers(const std::vector<torch::Tensor>& parameters) const;

  /// Runs a backward pass. `is_last` says that this rank has no other in this step.
  void run_pass(const torch::Tensor& loss, bool is_last);
  /// Collective. Makes the sums the gradients of the parameters, or with sharding of their slices.
  /// Every rank calls it once in each step, even one that had no batch or has failed. A parameter
  /// that no rank has used is left without a gradient.
  void finish();
  /// Collective. With sharding, gives every rank the weights that the others have updated.
  void share_weights();

 private:
  class Hook;

  /// What one bucket holds during a step.
  struct Contents {
    /// The gradients of the pass that is being reduced, and which slots have been moved into them.
    torch::Tensor values{};
    std::vector<bool> is_filled{};
    std::size_t filled = 0;
    /// With sharding, this rank's part of the sum of all passes so far.
    torch::Tensor own_sum{};
    /// Whether each slot has had a gradient on this rank.
    std::vector<bool> is_used{};
  };

  struct Sent {
    std::size_t bucket = 0;
    Collectives::Wait wait;
  };

  void fill(std::size_t bucket, std::size_t slot);
  void send_full_buckets();
  void complete_oldest();
  /// Sends what the backward pass has left unfilled, and completes all buckets.
  void end_round();

  std::vector<Bucket> buckets_;
  std::vector<Contents> contents_;
  bool shards_;
  World world_;
  Collectives* collectives_;

  /// A round reduces each bucket once. Every rank makes the same number of rounds in a step.
  std::int64_t rounds_;
  std::int64_t rounds_done_ = 0;
  bool is_in_round_ = false;
  std::size_t buckets_sent_ = 0;
  std::deque<Sent> in_flight_;
};

}  // namespace waypost::trainer
