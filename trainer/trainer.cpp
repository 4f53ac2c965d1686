#include <cmath>
#include <utility>

#include <waypost/trainer.hpp>

#include "store/base/json.hpp"
#include "trainer/base/device.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/loop/evaluation.hpp"
#include "trainer/loop/training.hpp"

namespace waypost {
namespace {

TrainingArguments checked(TrainingArguments arguments) {
  const auto require = [](const char* name, auto value, double least) {
    if (std::isfinite(value) && static_cast<double>(value) >= least) return;
    throw Error(ErrorKind::invalid,
                store::concat(name, " is ", store::format_double(static_cast<double>(value)),
                              "; make it at least ", store::format_double(least)));
  };
  require("steps", arguments.steps.value_or(1), 1);
  require("epochs", arguments.epochs, 1);
  require("batch_size", arguments.batch_size, 1);
  require("accumulation", arguments.accumulation, 1);
  require("log_every", arguments.log_every, 0);
  require("optimizer.learning_rate", arguments.optimizer.learning_rate, 0);
  require("optimizer.final_learning_rate", arguments.optimizer.final_learning_rate, 0);
  require("optimizer.warmup_steps", arguments.optimizer.warmup_steps, 0);
  require("optimizer.clip", arguments.optimizer.clip, 0);
  require("eval.every", arguments.eval.every, 0);
  require("eval.examples", arguments.eval.examples, 0);
  require("eval.patience", arguments.eval.patience, 0);
  require("checkpoint.every", arguments.checkpoint.every, 0);
  if (arguments.eval.patience > 0 && arguments.eval.every == 0)
    throw Error(ErrorKind::invalid, "eval.patience counts evaluations; set eval.every too");
  return arguments;
}

/// Ranks that disagree on these would wait for each other for ever.
void require_same_on_all_ranks(const World& world, const std::string& what,
                               const std::string& description) {
  const std::string rank_0s = world.broadcast(description);
  world.together([&] {
    if (description == rank_0s) return;
    throw Error(ErrorKind::invalid, what + " not the same as on rank 0; give every rank the same");
  });
}

std::string shapes_of(const Model& model) {
  std::string shapes;
  for (const std::vector<torch::Tensor>& tensors : {model.parameters(), model.buffers()}) {
    for (const torch::Tensor& one : tensors) {
      if (one.defined()) shapes += c10::str(one.sizes(), one.dtype(), one.requires_grad());
    }
  }
  return shapes;
}

/// All that the ranks must agree on.
std::string course_of(const TrainingArguments& arguments, const trainer::TrainingInputs& inputs) {
  const OptimizerArguments& optimizer = arguments.optimizer;
  const EvaluationArguments& eval = arguments.eval;
  const CheckpointArguments& checkpoint = arguments.checkpoint;
  return store::dump({arguments.steps.value_or(0),
                      arguments.epochs,
                      arguments.batch_size,
                      arguments.accumulation,
                      arguments.drop_last,
                      arguments.shuffle,
                      arguments.seed,
                      optimizer.learning_rate,
                      optimizer.warmup_steps,
                      optimizer.decay,
                      optimizer.final_learning_rate,
                      optimizer.beta1,
                      optimizer.beta2,
                      optimizer.epsilon,
                      optimizer.weight_decay,
                      optimizer.clip,
                      eval.every,
                      eval.examples,
                      eval.best_metric,
                      eval.higher_is_better,
                      eval.patience,
                      checkpoint.every,
                      checkpoint.best,
                      checkpoint.loads_best_at_end,
                      checkpoint.fixed_contents,
                      inputs.training->size().value_or(-1),
                      inputs.validation == nullptr ? -2 : inputs.validation->size().value_or(-1),
                      static_cast<bool>(*inputs.metrics_function)});
}

}  // namespace

SavedModel Model::saved() const {
  SavedModel model;
  for (const auto& tensors : {named_parameters(), named_buffers()}) {
    for (const auto& one : tensors) {
      if (one.value().defined()) model.weights[one.key()] = one.value();
    }
  }
  return model;
}

Trainer::Trainer(std::shared_ptr<Model> model, TrainingArguments arguments)
    : model_(std::move(model)),
      arguments_(checked(std::move(arguments))),
      world_(arguments_.data_parallel ? World::launched() : World()),
      device_(trainer::choose_device(arguments_, world_)) {
  if (!model_) throw Error(ErrorKind::invalid, "a Trainer needs a model");
  world_.together([this] { model_->to(device_); });
  require_same_on_all_ranks(world_, "the model is", shapes_of(*model_));
  trainer::copy_from_rank_0(model_->parameters(), world_);
  trainer::copy_from_rank_0(model_->buffers(), world_);
}

Trainer::~Trainer() = default;

void Trainer::add_callback(std::shared_ptr<Callback> callback) {
  callbacks_.push_back(std::move(callback));
}

void Trainer::set_metrics_function(MetricsFunction function) {
  metrics_function_ = std::move(function);
}

Run& Trainer::run() {
  if (run_) return *run_;
  Options options = arguments_.tracking;
  options.distributed = options.distributed || world_.size() > 1;
  // A task of a sweep is all of its key's experiment, whatever number the launcher gave it.
  if (world_.size() > 1 || (!arguments_.data_parallel && !options.key.empty()))
    options.rank = world_.rank();
  // Rank 0 goes first, so that its mode and its key alone decide which experiment this is.
  world_.together([&] {
    if (world_.rank() == 0) run_ = start(options);
  });
  options.key = world_.broadcast(run_ ? run_->key() : "");
  options.mode = Mode::get_or_create;
  options.quiet = true;
  world_.together([&] {
    if (!run_) run_ = start(options);
  });
  return *run_;
}

TrainingResult Trainer::train(Dataset& training, Dataset* validation) {
  if (std::exchange(has_trained_, true))
    throw Error(ErrorKind::invalid, "a Trainer trains once; make another to go on");
  const StopSignals signals;
  const trainer::TrainingInputs inputs{&training, validation, callbacks_, &metrics_function_};
  require_same_on_all_ranks(world_, "the data or the settings are", course_of(arguments_, inputs));
  std::optional<trainer::Training> loop;
  world_.together([&] { loop.emplace(*this, inputs); });
  try {
    run();
    TrainingResult result = loop->run();
    // What cannot be stored must not pass for done.
    world_.together([&] {
      const Status status =
          result.state == State::finished ? run_->flush() : run_->end(State::preempted);
      if (!status) throw Error(ErrorKind::io, status.message);
    });
    return result;
  } catch (const std::exception& thrown) {
    const Error error = trainer::as_error(thrown);
    loop->wind_up_after_failure();
    if (run_) run_->end(State::failed, error.what());
    throw Error(error.kind(), error.what());
  }
}

Metrics Trainer::evaluate(Dataset& data) {
  return trainer::evaluate_on(*this, data, {.metrics_function = &metrics_function_})->metrics;
}

Predictions Trainer::predict(Dataset& data) {
  return *trainer::evaluate_on(*this, data,
                               {.metrics_function = &metrics_function_, .wants_predictions = true});
}

Output Trainer::training_step(const Tensors& batch) { return model_->forward(batch); }

Output Trainer::prediction_step(const Tensors& batch) { return model_->forward(batch); }

OptimizerAndScheduler Trainer::create_optimizer_and_scheduler(std::int64_t steps) {
  return trainer::default_optimizer(*model_, arguments_, steps);
}

}  // namespace waypost
