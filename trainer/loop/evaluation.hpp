// One pass of the model over a dataset, shared among the ranks and without gradients. It serves
// `Trainer::evaluate`, `Trainer::predict` and the evaluations during training. What those mean for
// the training is decided in evaluator.hpp.
#pragma once

#include <functional>
#include <optional>

#include <waypost/trainer.hpp>

#include "trainer/distributed/collectives.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

struct EvaluationRequest {
  /// Must not be null, though the function may be empty.
  const MetricsFunction* metrics_function = nullptr;
  Collectives* collectives = nullptr;
  /// If this is above 0, only so many examples count, as `EvaluationArguments::examples` says.
  std::int64_t sample = 0;
  bool wants_predictions = false;
  /// If this is not null, a stop signal interrupts the pass. When only the loss is wanted, the sums
  /// so far are left here, and the next call continues from them. Otherwise it starts again.
  EvaluationSums* sums = nullptr;
  /// Is called after each round of batches, with the number of examples that are done.
  std::function<void(std::int64_t)> on_progress{};
};

/// Collective. Returns the same result on every rank, or nothing if a signal interrupted the pass.
/// Each example is counted once: no batch is repeated to give all ranks equally many.
std::optional<Predictions> evaluate_on(Trainer& trainer, Dataset& data,
                                       const EvaluationRequest& request);

enum class StepFunction : std::uint8_t { prediction, training };

/// Collective. Returns the mean loss over all ranks' `batches`, from `prediction_step` or
/// `training_step`, with the model in evaluation mode. Not every model can be run like that, so a
/// rank on which the function throws contributes nothing. Returns nothing if no rank has a loss.
std::optional<double> loss_on(Trainer& trainer, const std::vector<Tensors>& batches,
                              StepFunction function);

}  // namespace waypost::trainer
