// The part of `Training` that evaluates, and decides from that what is best and when to stop.

#include <cmath>

#include "store/base/text.hpp"
#include "trainer/loop/evaluation.hpp"
#include "trainer/loop/training.hpp"

namespace waypost::trainer {

void Training::evaluate() {
  const EvaluationArguments& eval = arguments_->eval;
  // Scores compare only on one sample.
  if (!state_.best_step)
    state_.sample = validation_size_ && validation_size_ <= eval.examples ? 0 : eval.examples;
  const std::optional<Metrics> sampled = measure(state_.sample);
  if (!sampled) return;
  const double score = sampled->at(eval.best_metric);
  const bool is_better =
      eval.higher_is_better ? score > state_.best_score : score < state_.best_score;
  const bool is_best =
      std::isfinite(score) && !has_loss_exploded_ && (!state_.best_step || is_better);
  const std::int64_t since_best = is_best ? 0 : state_.evaluations_since_best + 1;
  const bool is_out_of_patience = eval.patience > 0 && since_best >= eval.patience;

  // The last evaluation covers all the data, though its score is the sample's, like the others.
  const bool is_last = state_.is_at_last_step() || is_out_of_patience;
  const std::optional<Metrics> metrics = is_last && state_.sample > 0 ? measure(0) : sampled;
  if (!metrics) return;

  score_ = score;
  state_.metrics = *metrics;
  state_.evaluations_since_best = since_best;
  state_.is_out_of_patience = is_out_of_patience;
  if (is_best) {
    state_.best_step = state_.step;
    state_.best_score = score;
    is_checkpoint_due_ |= arguments_->checkpoint.best || arguments_->checkpoint.loads_best_at_end;
  }
  log("val/", *metrics);
  progress_->print_evaluation(state_.step, *metrics);
  if (is_out_of_patience) {
    progress_->info(store::concat("stopping early: val/", eval.best_metric,
                                  " has not improved since step ", state_.best_step.value_or(0)));
  }
  tell_callbacks([&](Callback& callback, TrainingControl& control) {
    callback.on_evaluate(control, *metrics);
  });
  state_.is_evaluation_pending = false;
}

/// Empty if a signal cut it short.
std::optional<Metrics> Training::measure(std::int64_t sample) {
  const std::string& best_metric = arguments_->eval.best_metric;
  EvaluationSums of_sample;
  const auto show = [&](std::int64_t done) {
    progress_->show_evaluation(done, sample > 0 ? sample : validation_size_);
  };
  std::optional<Predictions> result;
  try {
    result = evaluate_on(*trainer_, *inputs_.validation,
                         {.metrics_function = inputs_.metrics_function,
                          .sample = sample,
                          .sums = sample > 0 ? &of_sample : &state_.evaluation_sums,
                          .on_progress = show});
    world_.together([&] {
      if (!result || result->metrics.contains(best_metric)) return;
      throw Error(ErrorKind::invalid,
                  store::concat("the evaluation gave no ", store::in_quotes(best_metric),
                                "; set eval.best_metric to a metric that it gives"));
    });
  } catch (const std::exception&) {
    // A mistake in the evaluation must not cost the training before it.
    state_.evaluation_sums = {};
    if (are_weights_sound()) begin_checkpoint(/*is_held=*/false);
    throw;
  }
  has_signal_come_ = !result;
  if (!result) return std::nullopt;
  const Metrics& metrics = result->metrics;
  world_.together([&] {
    if (!metrics.contains("loss") || std::isfinite(metrics.at("loss"))) return;
    log("val/", metrics);
    refuse_divergence("the validation loss");
  });
  return metrics;
}

}  // namespace waypost::trainer
