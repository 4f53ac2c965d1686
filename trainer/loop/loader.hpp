// Turns a `Dataset` into each step's batches for one rank, on a thread that reads ahead. The order
// is a function of the seed and the epoch (base/shuffle.hpp), so a `DataPosition` is all that a
// resume needs. Training and evaluation each have a loader of their own.
#pragma once

#include <exception>
#include <thread>

#include <waypost/trainer/data.hpp>

#include "trainer/base/blocking_queue.hpp"
#include "trainer/loop/loading_plan.hpp"

namespace waypost::trainer {

/// This rank's share of one step. At an epoch's end it may have fewer batches, or none.
struct StepBatches {
  std::vector<Tensors> batches;
  /// The number of examples in the step, over all ranks.
  std::int64_t examples = 0;
  /// Where the following step begins.
  DataPosition after;
};

/// Reads two steps ahead. The loaders of a process never call datasets at the same time.
class Loader {
 public:
  /// `data` must outlive the loader. Batches for a GPU are pinned, so that it can fetch them
  /// itself.
  Loader(Dataset& data, const LoadingPlan& plan, DataPosition start, torch::Device device);
  ~Loader() { ready_.close(); }

  /// Waits for the next step, and returns nothing at the end of the data. An exception from the
  /// dataset is thrown here, once the steps before it have been returned.
  std::optional<StepBatches> next();

 private:
  // The private methods run on the loader's thread.
  void read_ahead();
  std::optional<StepBatches> read_step();
  StepBatches read_in_this_epoch();
  [[nodiscard]] Tensors collate(const std::vector<Tensors>& examples) const;
  std::optional<Tensors> example_at(std::int64_t position);

  Dataset* data_;
  LoadingPlan plan_;
  torch::Device device_;
  std::optional<std::int64_t> size_;
  /// The offset at which an epoch ends, or the largest integer if that is not known.
  std::int64_t end_;
  DataPosition position_;

  BlockingQueue<StepBatches> ready_;
  /// The thread sets this before it closes `ready_`, and `next` reads it only after that.
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace waypost::trainer
