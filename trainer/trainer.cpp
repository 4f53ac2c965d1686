// Implements the public `Trainer`. It checks the arguments, makes sure that all ranks agree, starts
// the run and ends it. The training loop itself is `Training`, in loop/training.hpp.

#include <cmath>
#include <utility>

#include <waypost/trainer.hpp>

#include "store/base/files.hpp"
#include "store/base/json.hpp"
#include "store/index/store.hpp"
#include "trainer/base/argument_table.hpp"
#include "trainer/base/device.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/loop/evaluation.hpp"
#include "trainer/loop/training.hpp"

namespace waypost {
namespace {

using trainer::Argument;

TrainingArguments checked(TrainingArguments arguments) {
  trainer::for_each_argument(arguments, []<typename Field>(Field& field, const Argument& argument) {
    if constexpr (std::is_constructible_v<std::optional<double>, Field>) {
      const std::optional<double> value(field);
      if ((argument.uses & Argument::checked) == 0 || !value) return;
      trainer::require(std::isfinite(*value) && *value >= static_cast<double>(argument.least),
                       argument.name, " is ", store::format_double(*value), "; make it at least ",
                       argument.least);
    }
  });
  trainer::require(arguments.eval.patience == 0 || arguments.eval.every > 0,
                   "eval.patience counts evaluations; set eval.every too");
  return arguments;
}

/// Collective. Throws `invalid` on every rank unless each has the same `description` as rank 0.
/// Ranks that disagreed on the model or the plan would wait for each other for ever.
void require_same_on_all_ranks(const World& world, const std::string& what,
                               const std::string& description) {
  const std::string rank_0s = world.broadcast(description);
  world.together([&] {
    trainer::require(description == rank_0s, what,
                     " not the same as on rank 0; give every rank the same. If each task is to ",
                     "train by itself, set data_parallel=false");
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

/// Describes all that decides which collective calls a rank makes, and which updates it applies.
std::string describe_plan(const TrainingArguments& arguments,
                          const trainer::TrainingInputs& inputs) {
  return store::dump({trainer::arguments_as_json(arguments, Argument::agreed),
                      arguments.checkpoint.fixed_contents, inputs.training->size().value_or(-1),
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
  trainer::require(model_ != nullptr, "a Trainer needs a model");
  world_.together([this] { model_->to(device_); });
  require_same_on_all_ranks(world_, "the model is", shapes_of(*model_));
  // All ranks take part in a logged step.
  arguments_.log_every = std::stoll(world_.broadcast(std::to_string(arguments_.log_every)));
  collectives_ = trainer::make_collectives(world_, device_, arguments_);
  trainer::copy_from_rank_0(model_->parameters(), world_, *collectives_);
  trainer::copy_from_rank_0(model_->buffers(), world_, *collectives_);
}

Trainer::~Trainer() {
  if (run_ && world_.size() > 1) trainer::Watchdog::of_process().set_recorder({});
}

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
  // A task of a sweep has its key's experiment to itself, so it is rank 0 of that experiment
  // whatever number the launcher gave it.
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
    if (run_) return;
    const store::Store own(options.store, store::Settings());
    trainer::require(!arguments_.optimizer.shard || store::is_present(own.folder_of(options.key)),
                     "the store ", own.root(),
                     " is not that of rank 0, so no checkpoint would have ",
                     "all its shards; put the store on a filesystem that all ranks share");
    run_ = start(options);
  });
  if (world_.size() > 1) {
    trainer::Watchdog::of_process().set_recorder(
        [this](const std::string& verdict) { run_->end(State::failed, verdict); });
  }
  return *run_;
}

TrainingResult Trainer::train(Dataset& training, Dataset* validation) {
  trainer::require(!std::exchange(has_trained_, true),
                   "a Trainer trains once; make another to go on");
  const StopSignals signals;
  const trainer::TrainingInputs inputs{&training, validation, callbacks_, &metrics_function_,
                                       collectives_.get()};
  std::string plan;
  world_.together([&] { plan = describe_plan(arguments_, inputs); });
  require_same_on_all_ranks(world_, "the data or the settings are", plan);
  std::optional<trainer::Training> loop;
  world_.together([&] { loop.emplace(*this, inputs); });
  try {
    run();
    TrainingResult result = loop->run();
    if (result.state == State::finished) run_->mark_complete();
    // A training whose records could not be stored must not be reported as a success.
    world_.together([&] {
      const Status status =
          result.state == State::finished ? run_->flush() : run_->end(State::preempted);
      if (!status) throw Error(ErrorKind::io, status.message);
    });
    return result;
  } catch (...) {
    loop->finish_after_failure();
    if (run_) run_->end(State::failed, trainer::current_error().what());
    throw;
  }
}

Metrics Trainer::evaluate(Dataset& data) {
  return trainer::evaluate_on(
             *this, data,
             {.metrics_function = &metrics_function_, .collectives = collectives_.get()})
      ->metrics;
}

Predictions Trainer::predict(Dataset& data) {
  return *trainer::evaluate_on(*this, data,
                               {.metrics_function = &metrics_function_,
                                .collectives = collectives_.get(),
                                .wants_predictions = true});
}

Output Trainer::training_step(const Tensors& batch) { return model_->forward(batch); }

Output Trainer::prediction_step(const Tensors& batch) { return model_->forward(batch); }

OptimizerAndScheduler Trainer::create_optimizer_and_scheduler(std::int64_t steps) {
  return trainer::default_optimizer(*model_, arguments_, steps);
}

}  // namespace waypost
