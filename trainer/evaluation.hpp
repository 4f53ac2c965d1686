#pragma once

#include <optional>

#include <waypost/trainer.hpp>

namespace waypost::trainer {

struct EvaluationRequest {
  const MetricsFunction* metrics_function = nullptr;
  /// As `EvaluationArguments::examples`.
  std::int64_t sample = 0;
  bool wants_predictions = false;
  bool stops_at_signal = false;
};

/// Empty if it was stopped. Each batch goes to one rank, and none is repeated to even them out.
std::optional<Predictions> evaluate_on(Trainer& trainer, Dataset& data,
                                       const EvaluationRequest& request);

}  // namespace waypost::trainer
