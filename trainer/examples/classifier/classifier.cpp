// Tells three spirals apart. Its argument is a key, with which it continues after a kill.

#include <iostream>
#include <numbers>

#include <torch/nn/modules/linear.h>
#include <torch/utils.h>
#include <waypost/trainer.hpp>

namespace {

waypost::TensorDataset spirals(std::int64_t count) {
  const torch::Tensor labels = torch::randint(3, {count}, torch::kLong);
  const torch::Tensor radius = torch::rand({count}) + 0.2;
  const torch::Tensor angle = 4 * radius + labels * (2 * std::numbers::pi / 3);
  const torch::Tensor points = torch::stack({radius * angle.cos(), radius * angle.sin()}, 1);
  return waypost::TensorDataset(
      {{"points", points + 0.05 * torch::randn({count, 2})}, {"labels", labels}});
}

struct Classifier : waypost::Model {
  waypost::Output forward(const waypost::Tensors& batch) override {
    const torch::Tensor logits = last(middle(first(batch.at("points")).relu()).relu());
    return {
        .loss_sum = torch::cross_entropy_loss(logits, batch.at("labels"), {}, at::Reduction::Sum),
        .count = logits.size(0),
        .predictions = logits.argmax(1)};
  }

  torch::nn::Linear first = register_module("first", torch::nn::Linear(2, 64));
  torch::nn::Linear middle = register_module("middle", torch::nn::Linear(64, 64));
  torch::nn::Linear last = register_module("last", torch::nn::Linear(64, 3));
};

waypost::Metrics accuracy(const waypost::Predictions& all) {
  return {{"accuracy", all.predictions.eq(all.labels).to(torch::kDouble).mean().item<double>()}};
}

}  // namespace

int main(int argc, char** argv) try {
  torch::manual_seed(1);
  waypost::TensorDataset training = spirals(3000);
  waypost::TensorDataset validation = spirals(500);
  waypost::TensorDataset test = spirals(500);

  waypost::Trainer trainer(
      std::make_shared<Classifier>(),
      {.epochs = 20,
       .batch_size = 32,
       .optimizer = {.learning_rate = 1e-2, .decay = waypost::Decay::cosine},
       .eval = {.every = 50, .best_metric = "accuracy", .higher_is_better = true, .patience = 5},
       .checkpoint = {.every = 200, .loads_best_at_end = true},
       .tracking = {.project = "spirals", .key = argc > 1 ? argv[1] : ""}});
  trainer.set_metrics_function(accuracy);

  const waypost::TrainingResult result = trainer.train(training, &validation);
  if (result.state != waypost::State::finished) return result.exit_status();

  const double score = trainer.evaluate(test).at("accuracy");
  if (trainer.world().rank() != 0) return 0;
  trainer.run().log({{"test/accuracy", score}}, result.step);
  std::cout << "test accuracy " << score << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
