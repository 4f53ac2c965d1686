#include "trainer/loop/training.hpp"

#include <cmath>

#include <torch/utils.h>

#include "trainer/base/argument_table.hpp"
#include "trainer/base/device.hpp"
#include "trainer/base/shuffle.hpp"

namespace waypost::trainer {
namespace {

/// Sorts an optimizer's parameters into the model's order. The backward pass visits them in about
/// the reverse of that, which lets the all-reduce start early.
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
  log_setup();
  loader_.emplace(*inputs_.training, plan_, state_.position);
  all_reduce_.emplace(in_model_order(optimizer_->trainable(), trainer_->model()), world_);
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
  std::array<double, 2> sums{};
  world_.together([&] {
    try {
      data = loader_->next().value();
      sums = accumulate_gradients(data.batches);
    } catch (...) {
      all_reduce_->finish();  // The other ranks are waiting for this one's gradients.
      throw;
    }
    all_reduce_->finish();
    checkpointer_.poll();
  });
  world_.sum(sums);
  const auto [loss_sum, count] = sums;
  // Dividing only here, by the count of all batches and ranks, gives each token the same weight.
  const double scale = 1 / std::max(count, 1.0);
  const double loss = loss_sum * scale;
  checkpointer_.resolve_held(loss);

  ++state_.step;
  state_.position = data.after;
  const Metrics metrics = update_weights(loss, scale, data.examples, count);
  if (divergence_.observe(loss)) {
    progress_.warn(concat("the loss has exploded at step ", state_.step,
                          "; nothing is saved until it is back at ",
                          with_decimals(divergence_.usual_loss())));
  }
  checkpointer_.after_step(std::move(data.batches));
  evaluator_.after_step();
  call_callbacks([&](Callback& callback, TrainingControl& control) {
    callback.on_step_end(control, metrics);
  });
  if (state_.is_at_multiple_of(arguments_->log_every) || state_.is_at_last_step())
    progress_.log(trainer_->run(), "train/", metrics, state_.step);
  progress_.show(state_.step, state_.steps, loss);
}

std::array<double, 2> Training::accumulate_gradients(const std::vector<Tensors>& batches) {
  optimizer_->zero_grad();
  require(world_.size() == 1 || GradientAllReduce::covers(optimizer_->trainable()),
          "with several ranks, no parameter can be unfrozen during training");
  double loss_sum = 0;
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
    if (&batch == &batches.back()) all_reduce_->expect_last_pass();
    if (output.count == 0) continue;
    output.loss_sum.backward();
    loss_sum += output.loss_sum.item<double>();
    count += static_cast<double>(output.count);
  }
  return {loss_sum, count};
}

Metrics Training::update_weights(double loss, double scale, std::int64_t examples, double count) {
  Metrics metrics{{"loss", loss}};
  world_.together([&] {
    const auto [learning_rate, gradient_norm] = optimizer_->update(state_.step, scale);
    metrics.insert({{"learning_rate", learning_rate}, {"gradient_norm", gradient_norm}});
    progress_.count_step(examples, static_cast<std::int64_t>(count));
    if (std::isfinite(loss) && std::isfinite(gradient_norm)) return;
    progress_.log(trainer_->run(), "train/", metrics, state_.step);
    throw non_finite_error("the loss or its gradient", state_.step);
  });
  // A resume gives every rank the running statistics of rank 0, so an unbroken run must too.
  if (world_.size() > 1) copy_from_rank_0(trainer_->model().buffers(), world_);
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
  const std::string checkpoint = checkpointer_.open();
  world_.together([&] {
    if (!checkpoint.empty()) checkpointer_.restore(checkpoint);
    plan_steps();
    if (state_.is_finished()) return;
    optimizer_.emplace(trainer_->create_optimizer_and_scheduler(state_.steps),
                       arguments_->optimizer.clip);
    if (!checkpoint.empty()) optimizer_->load(checkpoint, trainer_->device());
  });
  progress_.start_clock();
  if (!checkpoint.empty() && !state_.is_finished())
    progress_.info(concat("continuing from the checkpoint at step ", state_.step));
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
  // These are parameters, so that a resume reports it if they have changed.
  run.log_params({{"ranks", world_.size()}, {"threads", torch::get_num_threads()}});
}

void Training::finish_after_failure() {
  checkpointer_.finish_after_failure();
  if (progress_.steps_taken() > 0) progress_.report_totals(trainer_->run());
}

}  // namespace waypost::trainer
