#include "trainer/loop/training.hpp"

#include <cmath>

#include <torch/utils.h>

#include "trainer/base/argument_table.hpp"
#include "trainer/base/device.hpp"
#include "trainer/base/shuffle.hpp"

namespace waypost::trainer {
namespace {

/// With rare logging, this bounds how long a ruined training goes on unnoticed.
constexpr std::size_t unread_steps_max = 100;

/// Sorts an optimizer's parameters into the model's order. The backward pass visits them in about
/// the reverse of that, which lets the sums start early.
std::vector<torch::Tensor> in_model_order(std::vector<torch::Tensor> parameters,
                                          const Model& model) {
  std::map<const void*, std::size_t> indices;
  for (const torch::Tensor& one : model.parameters())
    indices.emplace(one.unsafeGetTensorImpl(), indices.size());
  std::ranges::stable_sort(
      parameters, {}, [&](const torch::Tensor& one) { return indices[one.unsafeGetTensorImpl()]; });
  return parameters;
}

/// A positive loss with a count of 0 means that the model forgot to set the count.
bool is_valid(const Output& output) {
  if (!output.loss_sum.defined() || output.loss_sum.numel() != 1 || output.count < 0) return false;
  return output.count > 0 || !(output.loss_sum.item<double>() > 0);
}

/// Runs a sequence of collective operations. A rank that breaks it off cannot tell the others by a
/// further one, which they would take for the next of the sequence, so it ends the job.
void exchange(const World& world, const std::function<void()>& operations) try {
  operations();
} catch (...) {
  if (world.size() == 1) throw;
  Watchdog::of_process().fail(current_error().what());
}

}  // namespace

Training::Training(Trainer& trainer, const TrainingInputs& inputs)
    : trainer_(&trainer),
      arguments_(&trainer.arguments()),
      world_(trainer.world()),
      inputs_(inputs),
      plan_{.batch_size = arguments_->batch_size,
            .accumulation = arguments_->accumulation,
            .rank = world_.rank(),
            .ranks = world_.size(),
            .seed = arguments_->seed,
            .shuffles = arguments_->shuffle,
            .drops_last = arguments_->drop_last,
            .repeats = true},
      progress_(*arguments_, /*is_silent=*/world_.rank() != 0),
      evaluator_(trainer, inputs, state_, progress_),
      checkpointer_(trainer, inputs, state_, progress_, divergence_) {
  const std::optional<std::int64_t> size = inputs.training->size();
  require(size || arguments_->steps,
          "the training data's length is not known, so epochs cannot be planned; give steps");
  if (size) plan_.require_one_step(*size);
  if (world_.rank() == 0) checkpointer_.require_resumable();
}

TrainingResult Training::run() {
  resume();
  const bool was_finished = state_.is_finished();
  if (!was_finished) loop();
  const bool is_finished = state_.is_finished();
  if (is_finished && arguments_->checkpoint.loads_best_at_end) checkpointer_.load_best();
  if (is_finished && !was_finished) call_callbacks(&Callback::on_train_end);
  progress_.report_totals(trainer_->run());
  return {.state = is_finished ? State::finished : State::preempted,
          .step = state_.step,
          .steps_taken = progress_.steps_taken(),
          .was_finished = was_finished,
          .has_stopped_early = state_.has_stopped_early() && state_.step < state_.steps,
          .was_signalled = is_preempted_,
          .metrics = state_.metrics,
          .best_step = state_.best_step};
}

void Training::loop() {
  const Watchdog::WaitLimit limit(arguments_->rank_timeout);
  log_setup();
  loader_.emplace(*inputs_.training, plan_, state_.position, trainer_->device());
  auto readers =
      static_cast<double>(std::ranges::count_if(inputs_.callbacks, &Callback::needs_every_step));
  world_.sum(std::span(&readers, 1));
  reads_every_step_ = readers > 0;
  trainer_->model().train();
  call_callbacks(&Callback::on_train_begin);

  while (true) {
    // A run that was preempted during an evaluation completes it before it takes another step.
    if (!evaluator_.is_due() && !state_.is_at_last_step()) take_step();
    if (evaluator_.is_due() && !is_preempted_) evaluate();
    if (state_.is_finished() || is_preempted_) break;
    if (checkpointer_.is_due()) checkpointer_.save(*optimizer_);
  }

  checkpointer_.save_last(*optimizer_);
  if (state_.is_finished()) return;
  progress_.info(
      concat("stopped after step ", state_.step,
             "; to go on, run the same command with tracking.key=", trainer_->run().key()));
}

void Training::take_step() {
  StepBatches data;
  StepResult result{.step = state_.step + 1};
  double count = 0;
  const auto sum_gradients = [this] { exchange(world_, [this] { reducer_->finish(); }); };
  world_.together([&] {
    try {
      data = loader_->next().value();
      count = accumulate_gradients(data.batches, result);
    } catch (...) {
      sum_gradients();  // The other ranks are waiting for this one's gradients.
      throw;
    }
    sum_gradients();
    checkpointer_.poll();
  });
  world_.sum(std::span(&count, 1));
  // Dividing only here, by the count of all batches and ranks, gives each token the same weight.
  result.scale = 1 / std::max(count, 1.0);
  checkpointer_.before_update([&] { return read_losses({&result, 1}, world_).front(); });

  ++state_.step;
  state_.position = data.after;
  update_weights(result);
  unread_.push_back(std::move(result));
  progress_.count_step(data.examples, static_cast<std::int64_t>(count));
  checkpointer_.after_step(std::move(data.batches));
  evaluator_.after_step();

  const Metrics metrics = needs_results() ? read_results() : Metrics();
  call_callbacks([&](Callback& callback, TrainingControl& control) {
    if (!metrics.empty()) callback.on_step_end(control, metrics);
  });
  if (is_preempted_ && !unread_.empty()) read_results();
  if (is_logged_step()) progress_.log(trainer_->run(), "train/", metrics, state_.step);
  progress_.show(state_.step, state_.steps, last_read_loss_);
}

double Training::accumulate_gradients(const std::vector<Tensors>& batches, StepResult& result) {
  optimizer_->zero_grad();
  require(reducer_->covers(optimizer_->trainable()),
          "with several ranks or optimizer.shard, no parameter can be unfrozen during training");
  double count = 0;
  std::int64_t batch_number = world_.rank();
  for (const Tensors& batch : batches) {
    // A batch's dropout depends only on the step and its number in the step, so a checkpoint needs
    // no state of the generator, and the number of ranks does not matter.
    torch::manual_seed(seed_from({arguments_->seed, state_.step, batch_number, -1}));
    batch_number += world_.size();
    const Output output = [&] {
      const Autocast autocast(arguments_->precision, trainer_->device());
      return trainer_->training_step(to_device(batch, trainer_->device()));
    }();
    require(is_valid(output),
            "training needs an Output with loss_sum, as one number, and its count");
    if (output.count == 0) continue;
    reducer_->run_pass(output.loss_sum, /*is_last=*/&batch == &batches.back());
    result.loss_sums.push_back(output.loss_sum.detach().clone());
    count += static_cast<double>(output.count);
  }
  return count;
}

void Training::update_weights(StepResult& result) {
  world_.together([&] {
    const auto [learning_rate, gradient_norm] = optimizer_->update(state_.step, result.scale);
    result.learning_rate = learning_rate;
    result.gradient_norm = gradient_norm;
  });
  exchange(world_, [this] {
    reducer_->share_weights();
    // A resume gives every rank the running statistics of rank 0, so an unbroken run must too.
    if (world_.size() > 1)
      copy_from_rank_0(trainer_->model().buffers(), world_, *inputs_.collectives);
  });
}

bool Training::is_logged_step() const {
  return state_.is_at_multiple_of(arguments_->log_every) || state_.is_at_last_step();
}

bool Training::needs_results() const {
  return reads_every_step_ || progress_.steps_taken() == 1 || is_logged_step() ||
         evaluator_.is_due() || checkpointer_.is_requested() || unread_.size() >= unread_steps_max;
}

Metrics Training::read_results() {
  const std::vector<StepResult> steps = std::exchange(unread_, {});
  const std::vector<double> losses = read_losses(steps, world_);
  Metrics metrics;
  world_.together([&] {
    for (std::size_t index = 0; index < steps.size(); ++index) {
      const StepResult& result = steps[index];
      const double loss = last_read_loss_ = losses[index];
      const double norm = read_number(result.gradient_norm);
      metrics = {{"loss", loss}, {"learning_rate", result.learning_rate}, {"gradient_norm", norm}};
      if (!std::isfinite(loss) || !std::isfinite(norm)) {
        progress_.log(trainer_->run(), "train/", metrics, result.step);
        throw non_finite_error("the loss or its gradient", result.step);
      }
      if (!divergence_.observe(loss, result.step)) continue;
      progress_.warn(concat("the loss has exploded at step ", result.step,
                            "; nothing is saved until it is back at ",
                            with_decimals(divergence_.usual_loss())));
    }
  });
  return metrics;
}

void Training::evaluate() {
  // A mistake in the evaluation must not cost the training before it.
  const auto on_failure = [this] { checkpointer_.save_if_sound(*optimizer_); };
  const std::optional<Score> score =
      evaluator_.evaluate(/*may_be_best=*/!divergence_.has_diverged(), on_failure);
  if (!score) {
    is_preempted_ = true;
    return;
  }
  checkpointer_.after_evaluation(*score);
  call_callbacks([&](Callback& callback, TrainingControl& control) {
    callback.on_evaluate(control, state_.metrics);
  });
  // This comes after the callbacks, so that a request from `on_evaluate` does not repeat it.
  evaluator_.mark_done();
}

void Training::call_callbacks(const std::function<void(Callback&, TrainingControl&)>& call) {
  TrainingControl control{.run = &trainer_->run(),
                          .optimizer = &optimizer_->optimizer(),
                          .step = state_.step,
                          .steps = state_.steps,
                          .epoch = state_.position.epoch};
  world_.together([&] {
    for (const std::shared_ptr<Callback>& callback : inputs_.callbacks) call(*callback, control);
  });
  const auto vote = [](bool is_wanted) { return is_wanted ? 1.0F : 0.0F; };
  std::array votes{vote(control.should_stop), vote(control.should_evaluate),
                   vote(control.should_save), vote(StopSignals::has_come())};
  world_.sum(votes);
  const auto [stop, evaluation, checkpoint, signal] = votes;
  state_.is_stop_requested |= stop > 0;
  if (stop + evaluation > 0) evaluator_.request();
  if (checkpoint > 0) checkpointer_.request();
  is_preempted_ |= signal > 0;
}

void Training::resume() {
  const std::vector<std::filesystem::path> shards = checkpointer_.open();
  world_.together([&] {
    if (!shards.empty()) checkpointer_.restore(shards.front());
    plan_steps();
    if (state_.is_finished()) return;
    make_optimizer();
    if (!shards.empty()) optimizer_->load(shards, world_, trainer_->device());
  });
  progress_.start_clock();
  if (!shards.empty() && !state_.is_finished())
    progress_.info(concat("continuing from the checkpoint at step ", state_.step));
}

void Training::make_optimizer() {
  const OptimizerArguments& arguments = arguments_->optimizer;
  optimizer_.emplace(trainer_->create_optimizer_and_scheduler(state_.steps), arguments.clip);
  std::vector<Bucket> buckets;
  if (world_.size() > 1 || arguments.shard) {
    buckets = plan_buckets(in_model_order(optimizer_->trainable(), trainer_->model()),
                           world_.rank(), world_.size(), arguments.shard);
  }
  if (arguments.shard) optimizer_->shard(buckets, *inputs_.collectives);
  reducer_.emplace(std::move(buckets), arguments_->accumulation, world_, *inputs_.collectives);
}

void Training::plan_steps() {
  const bool was_finished = state_.is_finished();
  const std::int64_t steps = arguments_->steps.value_or(0);
  const std::int64_t epochs = arguments_->steps ? 0 : arguments_->epochs;
  const bool is_raised = steps > state_.requested_steps || epochs > state_.requested_epochs;
  const std::int64_t patience = arguments_->eval.patience;
  state_.requested_steps = steps;
  state_.requested_epochs = epochs;
  if (arguments_->steps) {
    state_.steps = steps;
  } else if (is_raised || !was_finished || state_.has_stopped_early()) {
    state_.steps =
        state_.step + plan_.steps_left(state_.position, *inputs_.training->size(), epochs);
  }
  // Asking for more steps, or for more patience, lifts an early stop.
  if (is_raised && state_.has_stopped_early()) state_.evaluations_since_best = 0;
  state_.is_stop_requested &= !is_raised;
  state_.is_out_of_patience &= patience > 0 && state_.evaluations_since_best >= patience;
  // A plan that has shrunk to this step still ends with an evaluation.
  state_.is_evaluation_pending |= !was_finished && state_.is_at_last_step();
  state_.is_evaluation_pending &= inputs_.validation != nullptr;
}

void Training::log_setup() {
  if (world_.rank() != 0) return;
  std::int64_t parameter_count = 0;
  for (const torch::Tensor& one : optimizer_->trainable()) parameter_count += one.numel();
  Json main_arguments = arguments_as_json(*arguments_, Argument::logged);
  main_arguments["steps"] = state_.steps;
  Run& run = trainer_->run();
  run.log_params(arguments_->parameters.value_or(Value::from_json(store::dump(main_arguments))));
  run.log_other("parameter_count", parameter_count);
  run.log_other("device", trainer_->device().str());
  if (world_.size() > 1 || arguments_->optimizer.shard)
    run.log_other("collectives", inputs_.collectives->name());
  // These are parameters, so that a resume reports it if they have changed.
  run.log_params({{"ranks", world_.size()}, {"threads", torch::get_num_threads()}});
}

void Training::finish_after_failure() {
  checkpointer_.finish_after_failure();
  if (progress_.steps_taken() > 0) progress_.report_totals(trainer_->run());
}

}  // namespace waypost::trainer
