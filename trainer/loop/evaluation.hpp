#pragma once

#include <functional>
#include <optional>

#include <waypost/trainer.hpp>

#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

struct EvaluationRequest {
  const MetricsFunction* metrics_function = nullptr;
  /// As `EvaluationArguments::examples`.
  std::int64_t sample = 0;
  bool wants_predictions = false;
  /// With this, a signal stops it. If only the loss is wanted, the sums so far are left here, and
  /// the next call goes on from them.
  EvaluationSums* sums = nullptr;
  /// Told how many examples are done.
  std::function<void(std::int64_t)> on_progress{};
};

/// Empty if it was stopped. Each batch goes to one rank, and none is repeated to even them out.
std::optional<Predictions> evaluate_on(Trainer& trainer, Dataset& data,
                                       const EvaluationRequest& request);

enum class StepFunction : std::uint8_t { prediction, training };

/// The mean loss over each rank's batches, by `prediction_step` or `training_step`, with the model
/// in evaluation mode. Empty if that gives no loss or throws, as not every model can be run so.
std::optional<double> loss_on(Trainer& trainer, const std::vector<Tensors>& batches,
                              StepFunction function);

}  // namespace waypost::trainer
