// The arithmetic of loader.hpp, apart from it so that a dry run can count steps without LibTorch.
#pragma once

#include <algorithm>
#include <cstdint>

#include "trainer/base/messages.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

/// How examples become steps. A step's examples follow each other in the epoch's order, and its
/// batches are dealt to the ranks in turn. So only `examples_per_step` decides which examples a
/// step has, and not how that number is split among ranks and batches.
struct LoadingPlan {
  [[nodiscard]] std::int64_t examples_per_step() const { return batch_size * accumulation * ranks; }

  /// Returns the number of steps from `position` to the end of `epochs` epochs of `size` examples.
  [[nodiscard]] std::int64_t steps_left(DataPosition position, std::int64_t size,
                                        std::int64_t epochs) const {
    const auto steps_for = [this](std::int64_t examples) {
      return (examples + (drops_last ? 0 : examples_per_step() - 1)) / examples_per_step();
    };
    if (position.epoch >= epochs) return 0;
    return steps_for(std::max<std::int64_t>(size - position.offset, 0)) +
           ((epochs - position.epoch - 1) * steps_for(size));
  }

  /// Throws `invalid` if `size` examples make no step.
  void require_one_step(std::int64_t size) const {
    require(size != 0, "the training data has no examples");
    require(!drops_last || size >= examples_per_step(), "the training data has ", size,
            " examples and a step takes ", examples_per_step(),
            "; turn drop_last off, or lower batch_size");
  }

  std::int64_t batch_size = 1;
  std::int64_t accumulation = 1;
  std::int64_t rank = 0;
  std::int64_t ranks = 1;
  std::int64_t seed = 0;
  bool shuffles = false;
  bool drops_last = false;
  /// Whether further epochs follow the first, without end.
  bool repeats = false;
  /// If this is above 0, only so many examples are read, as `EvaluationArguments::examples` says.
  std::int64_t sample = 0;
};

}  // namespace waypost::trainer
