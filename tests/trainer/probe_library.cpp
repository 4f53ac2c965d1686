// A user of the trainer's library, whose settings come as JSON. Its model tags sequences of uneven
// length, from two named tensors.

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <set>

#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>
#include <torch/utils.h>
#include <waypost/trainer.hpp>

#include "tests/trainer/probe.hpp"

namespace waypost::test {
namespace {

Tensors example_at(std::int64_t index) {
  const torch::Tensor places = torch::arange(1 + (index * index % 7)) + index;
  return {{"index", torch::tensor(index)},
          {"words", places % 11},
          {"features", torch::stack({places.sin(), (places * 3).cos()}, 1)},
          {"labels", places * places % 3}};
}

/// The program's own exception, which is not even a `std::exception`.
struct OwnFailure {
  std::string source;
};

struct Examples : Dataset {
  Examples(std::int64_t example_count, std::int64_t failing)
      : count(example_count), fails_at(failing) {}
  [[nodiscard]] std::optional<std::int64_t> size() const override { return count; }
  std::optional<Tensors> example(std::int64_t index, std::uint64_t /*seed*/) override {
    if (index == fails_at) throw std::runtime_error("the example is unreadable");
    if (index == throws_own_at) throw OwnFailure{"dataset"};
    return example_at(index);
  }

  std::int64_t count;
  std::int64_t fails_at;
  std::int64_t throws_own_at = -1;
};

std::unique_ptr<Dataset> make_data(const Json& given, const char* size, std::int64_t fails_at) {
  const std::int64_t count = given.value(size, 0);
  if (!given.value("streams", false)) {
    auto examples = std::make_unique<Examples>(count, fails_at);
    examples->throws_own_at = given.value("dataset_throws", -1);
    return examples;
  }
  return std::make_unique<StreamDataset>([count] {
    return [count, next = std::int64_t{0}]() mutable {
      return next == count ? std::nullopt : std::optional(example_at(next++));
    };
  });
}

struct Tagger : Model {
  explicit Tagger(const Json& given)
      : dropout(given.value("dropout", 0.0)),
        drifts(given.value("drifts", false)),
        words(register_module("words", torch::nn::Embedding(11, given.value("width", 8)))),
        features(register_module("features", torch::nn::Linear(2, given.value("width", 8)))),
        tags(register_module("tags", torch::nn::Linear(given.value("width", 8), 3))) {}

  Output forward(const Tensors& batch) override {
    const torch::Tensor& labels = batch.at("labels");
    torch::Tensor logits =
        tags(torch::dropout((words(batch.at("words")) + features(batch.at("features"))).tanh(),
                            dropout, is_training()));
    types.insert(toString(logits.scalar_type()));
    // Only the rank that has example 0 gives this a gradient.
    const torch::Tensor is_first = batch.at("index").eq(0);
    if (is_first.any().item<bool>()) logits = logits + is_first.view({-1, 1, 1}) * rare;
    // A buffer that each rank's batches move, and that the output depends on.
    logits = logits + drift.clone();
    if (is_training() && drifts) drift.copy_(logits.detach().mean(torch::IntArrayRef{0, 1}) / 4);
    if (is_training()) seen.push_back(numbers_of(batch.at("index")));
    return {
        torch::cross_entropy_loss(logits.flatten(0, 1), labels.flatten(), {}, at::Reduction::Sum),
        labels.ne(no_label).sum().item<std::int64_t>(),
        logits.argmax(2).masked_fill(labels.eq(no_label), no_label)};
  }

  double dropout;
  bool drifts;
  torch::nn::Embedding words;
  torch::nn::Linear features;
  torch::nn::Linear tags;
  torch::Tensor rare = register_parameter("rare", torch::ones({3}));
  torch::Tensor unused = register_parameter("unused", torch::ones({2, 2}));
  torch::Tensor drift = register_buffer("drift", torch::zeros({3}));
  Json seen = Json::array();
  std::set<std::string> types;
};

/// Does what the settings order for a step, on the rank that they name.
struct Director : Callback {
  Director(Json settings, Trainer& directed) : given(std::move(settings)), trainer(&directed) {}

  [[nodiscard]] bool orders(const char* what, std::int64_t at) const {
    const Json steps = given.value(what, Json::array());
    return std::ranges::count(steps, Json(at)) > 0 &&
           trainer->world().rank() == given.value("acting_rank", 0);
  }

  void on_train_begin(TrainingControl& control) override { step = control.step; }
  void on_step_end(TrainingControl& control, const Metrics& metrics) override {
    step = control.step;
    loss_sum += metrics.at("loss");
    control.should_stop = orders("stop_at", step);
    control.should_evaluate = orders("evaluate_at", step);
    control.should_save = orders("save_at", step);
    if (orders("callback_throws", step)) throw OwnFailure{"callback"};
    if (orders("signal_at", step)) std::raise(SIGUSR1);
    if (orders("die_at", step)) std::raise(SIGKILL);
    if (orders("freeze_at", step)) std::raise(SIGSTOP);
    if (orders("leave_at", step)) std::exit(0);
    while (orders("hang_at", step)) pause();
    if (orders("spoil_at", step)) trainer->model().parameters().back().detach().fill_(NAN);
    if (orders("ruin_at", step)) trainer->model().parameters().back().detach()[0].fill_(1e6);
  }
  void on_train_end(TrainingControl& control) override { control.run->log_other("ended", true); }
  [[nodiscard]] std::string state() const override { return Json(loss_sum).dump(); }
  void restore(const std::string& state) override { loss_sum = Json::parse(state); }

  Json given;
  Trainer* trainer;
  std::int64_t step = 0;
  double loss_sum = 0;
};

struct OwnTrainer : Trainer {
  using Trainer::Trainer;

  Output training_step(const Tensors& batch) override {
    Output output = Trainer::training_step(batch);
    if (director->orders("nan_at", director->step + 1)) output.loss_sum = output.loss_sum * NAN;
    if (director->orders("spike_at", director->step + 1)) output.loss_sum = output.loss_sum + 1e6;
    if (director->orders("throw_at", director->step + 1))
      throw std::runtime_error("the step broke");
    if (director->orders("model_throws", director->step + 1)) throw OwnFailure{"model"};
    if (director->orders("misshapes_gradient_at", director->step + 1))
      dynamic_cast<Tagger&>(model()).unused.mutable_grad() = torch::ones({5});
    return output;
  }

  Output prediction_step(const Tensors& batch) override {
    if (director->orders("signal_in_evaluation_at", director->step) && has_stepped())
      std::raise(SIGTERM);
    if (director->orders("evaluation_throws", director->step)) throw OwnFailure{"evaluation"};
    ++batches_evaluated;
    if (director->given.value("signals_in_each_evaluation", false)) std::raise(SIGTERM);
    Output output = Trainer::prediction_step(batch);
    output.loss_sum = output.loss_sum * director->given.value("prediction_scale", 1.0);
    const Json losses = director->given.value("validation_losses", Json::object());
    if (const std::string step = std::to_string(director->step); losses.contains(step))
      output.loss_sum =
          torch::tensor(losses.at(step).get<double>() * static_cast<double>(output.count));
    return output;
  }

  OptimizerAndScheduler create_optimizer_and_scheduler(std::int64_t steps) override {
    if (director->given.value("rmsprop", false))
      return {std::make_shared<torch::optim::RMSprop>(model().parameters()), {}};
    if (!director->given.value("sgd", false)) {
      OptimizerAndScheduler parts = Trainer::create_optimizer_and_scheduler(steps);
      parts.scheduler = [this, usual = parts.scheduler](std::int64_t step) {
        if (director->orders("scheduler_throws", step))
          throw std::runtime_error("there is no rate");
        return usual(step);
      };
      return parts;
    }
    const auto options =
        torch::optim::SGDOptions(arguments().optimizer.learning_rate).momentum(0.9);
    return {std::make_shared<torch::optim::SGD>(model().parameters(), options),
            [](std::int64_t step) { return 1.0 / static_cast<double>(step); }};
  }

  [[nodiscard]] bool has_stepped() const { return !dynamic_cast<Tagger&>(model()).seen.empty(); }

  std::shared_ptr<Director> director;
  int batches_evaluated = 0;
};

TrainingArguments arguments_from(const Json& given) {
  const std::map<std::string, Decay> decays{
      {"constant", Decay::constant}, {"linear", Decay::linear}, {"cosine", Decay::cosine}};
  return {.steps = store::optional_field<std::int64_t>(given, "steps"),
          .epochs = given.value("epochs", 1),
          .batch_size = given.value("batch_size", 4),
          .accumulation = given.value("accumulation", 1),
          .drop_last = given.value("drop_last", false),
          .shuffle = given.value("shuffle", true),
          .precision = given.value("bf16", false) ? Precision::bf16 : Precision::fp32,
          .log_every = 1,
          .optimizer = {.learning_rate = given.value("learning_rate", 0.05),
                        .warmup_steps = given.value("warmup", 0),
                        .decay = decays.at(given.value("decay", "constant")),
                        .weight_decay = 0.1,
                        .clip = given.value("clip", 1.0),
                        .shard = given.value("shard", false)},
          .eval = {.every = given.value("eval_every", 0),
                   .examples = given.value("eval_examples", 0),
                   .best_metric = given.value("best_metric", "loss"),
                   .patience = given.value("patience", 0)},
          .checkpoint = {.every = given.value("checkpoint_every", 0),
                         .loads_best_at_end = given.value("loads_best", false)},
          .tracking = {.key = given.value("key", "")},
          .rank_timeout = given.value("rank_timeout", 1800)};
}

Metrics count_rows(const Predictions& all) {
  const torch::Tensor is_right = all.predictions.eq(all.labels) & all.labels.ne(no_label);
  return {{"rows", all.labels.size(0)}, {"right", is_right.sum().item<double>()}};
}

}  // namespace

int use_library(const Json& given) try {
  for (int launches = 1;; ++launches) {
    // The trainer must give every rank the weights of the first.
    torch::manual_seed(static_cast<std::uint64_t>(World::launched().rank()));
    const auto model = std::make_shared<Tagger>(given);
    if (given.value("mixes_types", false)) model->rare.set_data(model->rare.to(torch::kBFloat16));
    model->words->weight.requires_grad_(!given.value("freezes", false));
    OwnTrainer trainer(model, arguments_from(given));
    trainer.director = std::make_shared<Director>(given, trainer);
    trainer.add_callback(trainer.director);
    if (given.value("has_metrics", true)) trainer.set_metrics_function(count_rows);
    const auto training = make_data(given, "size", given.value("unreadable", -1));
    const auto validation = make_data(given, "validation_size", -1);
    const bool validates = given.contains("validation_size");
    const TrainingResult result = trainer.train(*training, validates ? validation.get() : nullptr);
    if (result.state == State::preempted && given.value("relaunches", false)) continue;

    Json report{{"launches", launches},
                {"step", result.step},
                {"batches_evaluated", trainer.batches_evaluated},
                {"steps_taken", result.steps_taken},
                {"best_step", result.best_step.value_or(0)},
                {"metrics", result.metrics},
                {"loss_sum", trainer.director->loss_sum},
                {"seen", model->seen},
                {"types", model->types}};
    for (const auto& one : model->named_parameters())
      report["weights"][one.key()] = numbers_of(one.value());
    if (validates && result.state == State::finished) {
      trainer.director->given = Json::object();
      const Predictions predicted = trainer.predict(*validation);
      report["evaluation"] = trainer.evaluate(*validation);
      report["predictions"] = numbers_of(predicted.predictions);
      report["labels"] = numbers_of(predicted.labels);
    }
    std::ofstream("rank" + std::to_string(trainer.world().rank()) + ".json") << report;
    return result.exit_status();
  }
} catch (const OwnFailure& failure) {
  std::cerr << "caught the " + failure.source + "'s own exception\n";
  return 1;
}

}  // namespace waypost::test
