#include "trainer/loop/training.hpp"

#include <array>
#include <cmath>

#include <torch/utils.h>

#include "trainer/base/device.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/shuffle.hpp"

namespace waypost::trainer {
namespace {

using store::concat;

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

/// The backward pass goes through a model in about the reverse of this.
std::vector<torch::Tensor> in_models_order(std::vector<torch::Tensor> parameters,
                                           const Model& model) {
  std::map<const void*, std::size_t> places;
  for (const torch::Tensor& one : model.parameters())
    places.emplace(one.unsafeGetTensorImpl(), places.size());
  std::ranges::stable_sort(
      parameters, {}, [&](const torch::Tensor& one) { return places[one.unsafeGetTensorImpl()]; });
  return parameters;
}

Value main_arguments(const TrainingArguments& arguments, std::int64_t steps) {
  const OptimizerArguments& optimizer = arguments.optimizer;
  return Value::map({{"steps", steps},
                     {"batch_size", arguments.batch_size},
                     {"accumulation", arguments.accumulation},
                     {"seed", arguments.seed},
                     {"precision", arguments.precision == Precision::bf16 ? "bf16" : "fp32"},
                     {"optimizer", Value::map({{"learning_rate", optimizer.learning_rate},
                                               {"warmup_steps", optimizer.warmup_steps},
                                               {"weight_decay", optimizer.weight_decay},
                                               {"clip", optimizer.clip}})}});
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
      validation_size_(inputs.validation == nullptr ? std::nullopt : inputs.validation->size()),
      saved_model_(trainer.model().saved()) {
  for (const auto& [name, weights] : saved_model_.weights) {
    if (weights.requires_grad()) trained_.push_back(name);
  }
  const auto require = [](bool condition, const std::string& message) {
    if (!condition) throw Error(ErrorKind::invalid, message);
  };
  const std::optional<std::int64_t> size = inputs.training->size();
  require(size || arguments_->steps,
          "the training data's length is not known, so epochs cannot be planned; give steps");
  require(size != 0, "the training data has no examples");
  require(!size || !plan_.drops_last || size >= plan_.examples_per_step(),
          concat("the training data has ", size.value_or(0), " examples and a step takes ",
                 plan_.examples_per_step(), "; turn drop_last off, or lower batch_size"));
  require(validation_size_ != 0, "the validation data has no examples");
  require(inputs.validation != nullptr ||
              (arguments_->eval.patience == 0 && !arguments_->checkpoint.loads_best_at_end),
          "eval.patience and loads_best_at_end need validation data");
  if (!is_rank_0()) return;
  check_last_checkpoint(arguments_->tracking, [this](const std::filesystem::path& checkpoint) {
    std::ignore = state_if_it_fits(checkpoint);
  });
}

TrainingResult Training::run() {
  resume();
  const bool was_finished = state_.is_finished();
  const bool is_finished = was_finished || loop();
  if (is_finished && arguments_->checkpoint.loads_best_at_end) load_best_checkpoint();
  if (is_finished && !was_finished) tell_callbacks(&Callback::on_train_end);
  progress_->report_totals(trainer_->run());
  return {.state = is_finished ? State::finished : State::preempted,
          .step = state_.step,
          .steps_taken = progress_->steps_taken(),
          .was_finished = was_finished,
          .has_stopped_early = state_.has_stopped_early() && state_.step < state_.steps,
          .was_signalled = has_signal_come_,
          .metrics = state_.metrics,
          .best_step = state_.best_step};
}

/// Returns whether it finished, and was not stopped by a signal.
bool Training::loop() {
  log_setup();
  loader_.emplace(*inputs_.training, plan_, state_.position);
  gradient_sum_.emplace(in_models_order(updater_->trainable(), trainer_->model()), world_);
  trainer_->model().train();
  tell_callbacks(&Callback::on_train_begin);

  while (true) {
    if (!state_.is_evaluation_pending && !state_.is_at_last_step()) take_step();
    if (state_.is_evaluation_pending && !has_signal_come_) evaluate();
    if (state_.is_finished() || has_signal_come_) break;
    if (is_checkpoint_due_ && !has_loss_exploded_)
      begin_checkpoint(/*is_held=*/!has_sound_evaluation());
  }

  require_sound_weights();
  begin_checkpoint(/*is_held=*/false);
  finish_checkpoint(/*is_vital=*/true);
  if (state_.is_finished()) return true;
  progress_->info(
      concat("stopped after step ", state_.step,
             "; to go on, run the same command with tracking.key=", trainer_->run().key()));
  return false;
}

void Training::take_step() {
  StepBatches load;
  double loss_sum = 0;
  double count = 0;
  world_.together([&] {
    try {
      load = loader_->next().value();
      add_up_gradients(load, loss_sum, count);
    } catch (...) {
      gradient_sum_->finish();  // The other ranks are waiting for it.
      throw;
    }
    gradient_sum_->finish();
    if (writer_ && writer_->has_outcome()) finish_checkpoint(/*is_vital=*/false);
  });
  std::array sums{loss_sum, count};
  world_.sum(sums);
  // Dividing only now, by the count of all batches and ranks, gives each token the same weight.
  const double scale = 1 / std::max(sums[1], 1.0);
  const double loss = sums[0] * scale;
  settle_held_checkpoint(loss);
  last_batches_ = std::move(load.batches);

  const std::int64_t step = ++state_.step;
  state_.position = load.after;
  state_.evaluation_sums = {};
  score_.reset();
  Metrics metrics{{"loss", loss}};
  world_.together([&] {
    const auto [learning_rate, gradient_norm] = updater_->update(step, scale);
    metrics.insert({{"learning_rate", learning_rate}, {"gradient_norm", gradient_norm}});
    progress_->count_step(load.examples, static_cast<std::int64_t>(sums[1]));
    if (std::isfinite(loss) && std::isfinite(gradient_norm)) return;
    log("train/", metrics);
    refuse_divergence("the loss or its gradient");
  });
  // A resume gives every rank the running statistics of rank 0, so an unbroken run must too.
  if (world_.size() > 1) copy_from_rank_0(trainer_->model().buffers(), world_);
  watch_for_explosion(loss);
  is_checkpoint_due_ |= is_due(step, arguments_->checkpoint.every);
  state_.is_evaluation_pending = inputs_.validation != nullptr &&
                                 (is_due(step, arguments_->eval.every) || state_.is_at_last_step());
  tell_callbacks([&](Callback& callback, TrainingControl& control) {
    callback.on_step_end(control, metrics);
  });
  if (is_due(step, arguments_->log_every) || state_.is_at_last_step()) log("train/", metrics);
  progress_->show(step, state_.steps, loss);
}

void Training::add_up_gradients(const StepBatches& load, double& loss_sum, double& count) {
  updater_->zero_grad();
  if (world_.size() > 1 && !GradientAllReduce::covers(updater_->trainable()))
    throw Error(ErrorKind::invalid,
                "with several ranks, no parameter can be unfrozen during training");
  std::int64_t number = world_.rank();
  for (const Tensors& batch : load.batches) {
    // A batch's dropout depends on its place alone, so no generator needs saving.
    torch::manual_seed(seed_from({arguments_->seed, state_.step, number, -1}));
    number += world_.size();
    const Output output = [&] {
      const Autocast autocast(arguments_->precision, trainer_->device());
      return trainer_->training_step(to_device(batch, trainer_->device()));
    }();
    if (!output.loss_sum.defined() || output.loss_sum.numel() != 1 || output.count < 0 ||
        (output.count == 0 && output.loss_sum.item<double>() > 0)) {
      throw Error(ErrorKind::invalid,
                  "training needs an Output with loss_sum, as one number, and its count");
    }
    if (&batch == &load.batches.back()) gradient_sum_->expect_last_pass();
    if (output.count == 0) continue;
    output.loss_sum.backward();
    loss_sum += output.loss_sum.item<double>();
    count += static_cast<double>(output.count);
  }
}

void Training::refuse_divergence(const char* what) const {
  throw Error(
      ErrorKind::invalid,
      concat(what, " is not finite at step ", state_.step,
             "; try a lower optimizer.learning_rate and, ",
             "if the last checkpoint fails too, an earlier one with checkpoint.resume_from=STEP"));
}

void Training::tell_callbacks(const std::function<void(Callback&, TrainingControl&)>& call) {
  TrainingControl control{.run = &trainer_->run(),
                          .optimizer = &updater_->optimizer(),
                          .step = state_.step,
                          .steps = state_.steps,
                          .epoch = state_.position.epoch};
  world_.together([&] {
    for (const std::shared_ptr<Callback>& callback : inputs_.callbacks) call(*callback, control);
  });
  const auto vote = [](bool wish) { return wish ? 1.0F : 0.0F; };
  std::array votes{vote(control.should_stop), vote(control.should_evaluate),
                   vote(control.should_save), vote(StopSignals::has_come())};
  world_.sum(votes);
  const auto [stop, evaluation, checkpoint, signal] = votes;
  state_.is_stop_requested |= stop > 0;
  state_.is_evaluation_pending |= inputs_.validation != nullptr && stop + evaluation > 0;
  is_checkpoint_due_ |= checkpoint > 0;
  has_signal_come_ |= signal > 0;
}

void Training::log(const std::string& prefix, const Metrics& metrics) {
  if (!is_rank_0()) return;
  std::vector<std::string> names;
  names.reserve(metrics.size());
  std::vector<Metric> named;
  for (const auto& [name, value] : metrics)
    named.emplace_back(names.emplace_back(prefix + name), value);
  trainer_->run().log(named, state_.step);
}

void Training::log_setup() {
  if (!is_rank_0()) return;
  std::int64_t parameters = 0;
  for (const torch::Tensor& one : updater_->trainable()) parameters += one.numel();
  Run& run = trainer_->run();
  run.log_params(arguments_->parameters.value_or(main_arguments(*arguments_, state_.steps)));
  run.log_other("parameter_count", parameters);
  // As parameters, so that a resume says if they have changed.
  run.log_params({{"ranks", world_.size()}, {"threads", torch::get_num_threads()}});
}

void Training::wind_up_after_failure() {
  if (!progress_) return;
  try {
    if (writer_) writer_->finish();
  } catch (const Error& error) {
    progress_->warn(error.what());
  }
  progress_->report_totals(trainer_->run());
}

}  // namespace waypost::trainer
