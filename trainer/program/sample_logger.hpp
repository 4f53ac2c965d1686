// Logs what a recipe's model writes after each evaluation, for the setting `eval.prompt`.
#pragma once

#include <memory>

#include <waypost/trainer.hpp>

#include "trainer/program/recipe.hpp"

namespace waypost::trainer {

/// Only rank 0 needs one. It leaves the training as it would be without it, because each batch
/// seeds the random generator anew. Its arguments must outlive it, and `outputs` must have a
/// prompt.
class SampleLogger : public Callback {
 public:
  SampleLogger(const Config& config, const RecipeOutputs& outputs, torch::Device device)
      : config_(&config), outputs_(&outputs), device_(device) {}

  [[nodiscard]] bool needs_every_step() const override { return false; }
  void on_evaluate(TrainingControl& control, const Metrics& metrics) override;

 private:
  const Config* config_;
  const RecipeOutputs* outputs_;
  torch::Device device_;
};

}  // namespace waypost::trainer
