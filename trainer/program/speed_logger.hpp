// Logs how fast a recipe trains: its tokens a second, and its share of the machine's peak.
#pragma once

#include <chrono>
#include <memory>

#include <waypost/trainer.hpp>

#include "trainer/models/language_model.hpp"

namespace waypost::trainer {

/// Every rank must have one, because it sums the ranks' work. It logs at the steps at which the
/// training metrics are logged, for the steps since then, without the time of evaluations.
class SpeedLogger : public Callback {
 public:
  SpeedLogger(std::shared_ptr<LanguageModel> model, const Trainer& trainer)
      : model_(std::move(model)), trainer_(&trainer) {}

  [[nodiscard]] bool needs_every_step() const override { return false; }
  void on_train_begin(TrainingControl& control) override;
  void on_step_end(TrainingControl& control, const Metrics& metrics) override;
  void on_evaluate(TrainingControl& control, const Metrics& metrics) override;

 private:
  using Clock = std::chrono::steady_clock;

  /// Returns the operations a second of a large matrix product, on this rank's device and in the
  /// training's precision.
  [[nodiscard]] double measure_peak() const;

  std::shared_ptr<LanguageModel> model_;
  const Trainer* trainer_;
  double peak_ = 0;
  /// Measurements are spaced so that they take 0.2% of the time.
  Clock::time_point next_measurement_;
  Clock::time_point step_start_;
  std::chrono::duration<double> elapsed_{};
};

}  // namespace waypost::trainer
