#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include <waypost/trainer/data.hpp>

#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

/// How examples become steps. A step's examples follow each other in the epoch's order, and its
/// batches are dealt to the ranks in turn, so only `examples_per_step` decides what it learns from.
struct LoadingPlan {
  [[nodiscard]] std::int64_t examples_per_step() const { return batch_size * accumulation * ranks; }
  /// From `position` to the end of so many epochs, of `size` examples each.
  [[nodiscard]] std::int64_t steps_left(DataPosition position, std::int64_t size,
                                        std::int64_t epochs) const;

  std::int64_t batch_size = 1;
  std::int64_t accumulation = 1;
  std::int64_t rank = 0;
  std::int64_t ranks = 1;
  std::int64_t seed = 0;
  bool shuffles = false;
  bool drops_last = false;
  /// Whether an epoch follows the first.
  bool repeats = false;
  /// As `EvaluationArguments::examples`.
  std::int64_t sample = 0;
};

/// This rank's share of one step. At an epoch's end it may have fewer batches, or none.
struct StepBatches {
  std::vector<Tensors> batches;
  /// Of all ranks.
  std::int64_t examples = 0;
  DataPosition after;
};

/// Reads two steps ahead, on a thread of its own.
class Loader {
 public:
  Loader(Dataset& data, const LoadingPlan& plan, DataPosition start);

  /// Empty at the end. Throws what the data threw for this step.
  std::optional<StepBatches> next();

 private:
  void read_ahead(const std::stop_token& stop);
  std::optional<StepBatches> read_step();
  StepBatches read_in_this_epoch();
  std::optional<Tensors> example_at(std::int64_t position);

  Dataset* data_;
  LoadingPlan plan_;
  std::optional<std::int64_t> size_;
  /// Where an epoch ends, as far as is known.
  std::int64_t end_;
  DataPosition position_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<StepBatches> ready_;
  bool has_ended_ = false;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace waypost::trainer
