// Logs histograms and norms of a recipe's weights and gradients, for the setting `watch_every`.
// They have the names that Python's `run.watch` gives them.
#pragma once

#include <memory>

#include <waypost/trainer.hpp>

namespace waypost::trainer {

/// Only rank 0 needs one. With `optimizer.shard` no rank has the gradients, so it logs the weights
/// alone.
class WeightLogger : public Callback {
 public:
  WeightLogger(std::shared_ptr<Model> model, std::int64_t every, std::int64_t log_every)
      : model_(std::move(model)), every_(every), log_every_(log_every) {}

  [[nodiscard]] bool needs_every_step() const override {
    return log_every_ == 0 || every_ % log_every_ != 0;
  }
  void on_step_end(TrainingControl& control, const Metrics& metrics) override;

 private:
  std::shared_ptr<Model> model_;
  std::int64_t every_;
  std::int64_t log_every_;
};

}  // namespace waypost::trainer
