#include "trainer/training.hpp"

#include <array>
#include <cmath>

#include <torch/utils.h>

#include "trainer/device.hpp"
#include "trainer/evaluation.hpp"
#include "trainer/messages.hpp"
#include "trainer/order.hpp"

namespace waypost::trainer {
namespace {

using store::concat;

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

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
      saved_model_(trainer.model().saved()) {
  const auto require = [](bool condition, const std::string& message) {
    if (!condition) throw Error(ErrorKind::invalid, message);
  };
  const std::optional<std::int64_t> size = inputs.training->size();
  require(size || arguments_->steps,
          "the training data's length is not known, so epochs cannot be planned; give steps");
  require(size != 0, "the training data has no examples");
  require(!size || !plan_.drops_last || size >= plan_.examples_a_step(),
          concat("the training data has ", size.value_or(0), " examples and a step takes ",
                 plan_.examples_a_step(), "; turn drop_last off, or lower batch_size"));
  require(inputs.validation == nullptr || inputs.validation->size() != 0,
          "the validation data has no examples");
  require(inputs.validation != nullptr ||
              (arguments_->eval.patience == 0 && !arguments_->checkpoint.loads_best_at_end),
          "eval.patience and loads_best_at_end need validation data");
  if (!is_rank_0()) return;
  check_last_checkpoint(arguments_->tracking, [this](const std::filesystem::path& checkpoint) {
    read_state(checkpoint, *arguments_);
    require_same_tensors(saved_model_, checkpoint);
  });
}

TrainingResult Training::run() {
  resume();
  const bool was_finished = state_.is_finished();
  const bool is_finished = was_finished || loop();
  if (is_finished && arguments_->checkpoint.loads_best_at_end) load_best_checkpoint();
  if (is_finished && !was_finished) tell_callbacks(&Callback::on_train_end);
  progress_->sum_up(trainer_->run());
  return {.state = is_finished ? State::finished : State::preempted,
          .step = state_.step,
          .steps_taken = progress_->steps_taken(),
          .was_finished = was_finished,
          .metrics = state_.metrics,
          .best_step = state_.best_step};
}

/// Returns whether it finished, and was not stopped by a signal.
bool Training::loop() {
  log_setup();
  loader_.emplace(*inputs_.training, plan_, state_.place);
  gradient_sum_.emplace(updater_->parameters(), world_);
  trainer_->model().train();
  tell_callbacks(&Callback::on_train_begin);

  while (true) {
    if (!state_.owes_evaluation && !state_.is_at_last_step()) take_step();
    if (state_.owes_evaluation && !has_signal_come_) evaluate();
    if (state_.is_finished() || has_signal_come_) break;
    if (is_checkpoint_due_) begin_checkpoint();
  }

  begin_checkpoint();
  finish_checkpoint(/*is_vital=*/true);
  if (state_.is_finished()) return true;
  progress_->note(
      concat("stopped after step ", state_.step,
             "; to go on, run the same command with tracking.key=", trainer_->run().key()));
  return false;
}

void Training::take_step() {
  Load load;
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

  const std::int64_t step = ++state_.step;
  state_.place = load.after;
  score_.reset();
  Metrics metrics{{"loss", loss}};
  world_.together([&] {
    const auto [learning_rate, gradient_norm] = updater_->update(step, scale);
    metrics.insert({{"learning_rate", learning_rate}, {"gradient_norm", gradient_norm}});
    progress_->count_step(load.examples, static_cast<std::int64_t>(sums[1]));
    if (std::isfinite(loss) && std::isfinite(gradient_norm)) return;
    log("train/", metrics);
    throw Error(ErrorKind::invalid, concat("the loss or its gradient is not finite at step ", step,
                                           "; try a lower optimizer.learning_rate"));
  });
  is_checkpoint_due_ = is_due(step, arguments_->checkpoint.every);
  state_.owes_evaluation = inputs_.validation != nullptr &&
                           (is_due(step, arguments_->eval.every) || state_.is_at_last_step());
  tell_callbacks([&](Callback& callback, TrainingControl& control) {
    callback.on_step_end(control, metrics);
  });
  if (is_due(step, arguments_->log_every) || state_.is_at_last_step()) log("train/", metrics);
  progress_->show(step, state_.steps, loss);
}

void Training::add_up_gradients(const Load& load, double& loss_sum, double& count) {
  updater_->forget_gradients();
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

void Training::evaluate() {
  const EvaluationArguments& eval = arguments_->eval;
  const std::optional<Metrics> sampled = measure(eval.examples);
  if (!sampled) return;
  const double score = sampled->at(eval.best_metric);
  const bool is_best = std::isfinite(score) &&
                       (!state_.best_step || (eval.higher_is_better ? score > state_.best_score
                                                                    : score < state_.best_score));
  const std::int64_t since_best = is_best ? 0 : state_.evaluations_since_best + 1;
  const bool is_out_of_patience = eval.patience > 0 && since_best >= eval.patience;

  // The last evaluation covers all the data, though its score is the sample's, like the others.
  const bool was_all =
      eval.examples == 0 || inputs_.validation->size().value_or(eval.examples + 1) <= eval.examples;
  const bool is_last = state_.is_at_last_step() || is_out_of_patience;
  const std::optional<Metrics> metrics = is_last && !was_all ? measure(0) : sampled;
  if (!metrics) return;

  score_ = score;
  state_.metrics = *metrics;
  state_.evaluations_since_best = since_best;
  state_.is_stopping |= is_out_of_patience;
  if (is_best) {
    state_.best_step = state_.step;
    state_.best_score = score;
    is_checkpoint_due_ |= arguments_->checkpoint.best || arguments_->checkpoint.loads_best_at_end;
  }
  log("val/", *metrics);
  progress_->note_evaluation(state_.step, *metrics);
  if (is_out_of_patience) {
    progress_->note(concat("stopping early: val/", eval.best_metric,
                           " has not improved since step ", state_.best_step.value_or(0)));
  }
  tell_callbacks([&](Callback& callback, TrainingControl& control) {
    callback.on_evaluate(control, *metrics);
  });
  state_.owes_evaluation = false;
}

/// Empty if a signal cut it short.
std::optional<Metrics> Training::measure(std::int64_t sample) {
  const std::optional<Predictions> result = evaluate_on(
      *trainer_, *inputs_.validation,
      {.metrics_function = inputs_.metrics_function, .sample = sample, .stops_at_signal = true});
  has_signal_come_ = !result;
  if (!result) return std::nullopt;
  const Metrics& metrics = result->metrics;
  world_.together([&] {
    if (!metrics.contains(arguments_->eval.best_metric)) {
      throw Error(ErrorKind::invalid,
                  concat("the evaluation gave no ", store::in_quotes(arguments_->eval.best_metric),
                         "; set eval.best_metric to a metric that it gives"));
    }
    if (!metrics.contains("loss") || std::isfinite(metrics.at("loss"))) return;
    log("val/", metrics);
    throw Error(ErrorKind::invalid, concat("the validation loss is not finite at step ",
                                           state_.step, "; try a lower optimizer.learning_rate"));
  });
  return metrics;
}

void Training::tell_callbacks(const std::function<void(Callback&, TrainingControl&)>& call) {
  TrainingControl control{.run = &trainer_->run(), .step = state_.step, .steps = state_.steps};
  world_.together([&] {
    for (const std::shared_ptr<Callback>& callback : inputs_.callbacks) call(*callback, control);
  });
  const auto vote = [](bool wish) { return wish ? 1.0F : 0.0F; };
  std::array votes{vote(control.should_stop), vote(control.should_evaluate),
                   vote(control.should_save), vote(StopSignals::has_come())};
  world_.sum(votes);
  const auto [stop, evaluation, checkpoint, signal] = votes;
  state_.is_stopping |= stop > 0;
  state_.owes_evaluation |= inputs_.validation != nullptr && stop + evaluation > 0;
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
  for (const torch::Tensor& one : updater_->parameters()) parameters += one.numel();
  Run& run = trainer_->run();
  run.log_params(arguments_->parameters.value_or(main_arguments(*arguments_, state_.steps)));
  run.log_other("parameter_count", parameters);
  run.log_other("ranks", world_.size());
  run.log_other("threads", torch::get_num_threads());
}

void Training::wind_up_after_failure() {
  if (!progress_) return;
  try {
    if (writer_) writer_->finish();
  } catch (const Error& error) {
    progress_->warn(error.what());
  }
  progress_->sum_up(trainer_->run());
}

}  // namespace waypost::trainer
