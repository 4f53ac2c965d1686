#include "trainer/loop/evaluator.hpp"

#include <cmath>

#include "trainer/loop/divergence.hpp"
#include "trainer/loop/evaluation.hpp"

namespace waypost::trainer {

Evaluator::Evaluator(Trainer& trainer, const TrainingInputs& inputs, TrainingState& state,
                     Progress& progress)
    : trainer_(&trainer),
      inputs_(inputs),
      state_(&state),
      progress_(&progress),
      size_(inputs.validation == nullptr ? std::nullopt : inputs.validation->size()) {
  const TrainingArguments& arguments = trainer.arguments();
  require(size_ != 0, "the validation data has no examples");
  require(inputs.validation != nullptr ||
              (arguments.eval.patience == 0 && !arguments.checkpoint.loads_best_at_end),
          "eval.patience and loads_best_at_end need validation data");
}

void Evaluator::after_step() {
  state_->evaluation_sums = {};
  if (state_->is_at_multiple_of(trainer_->arguments().eval.every) || state_->is_at_last_step())
    request();
}

std::optional<Score> Evaluator::evaluate(bool may_be_best,
                                         const std::function<void()>& on_failure) {
  const EvaluationArguments& eval = trainer_->arguments().eval;
  TrainingState& state = *state_;
  // Scores are comparable only on one sample, so the first best score fixes the sample's size.
  if (!state.best_step) state.sample = size_ && size_ <= eval.examples ? 0 : eval.examples;
  const std::optional<Metrics> sampled = measure(state.sample, on_failure);
  if (!sampled) return std::nullopt;
  const double score = sampled->at(eval.best_metric);
  const bool is_better =
      eval.higher_is_better ? score > state.best_score : score < state.best_score;
  const bool is_best = std::isfinite(score) && may_be_best && (!state.best_step || is_better);
  const std::int64_t since_best = is_best ? 0 : state.evaluations_since_best + 1;
  const bool is_out_of_patience = eval.patience > 0 && since_best >= eval.patience;

  // The last evaluation covers all the data, though its score is the sample's, like the others.
  const bool is_last = state.is_at_last_step() || is_out_of_patience;
  const std::optional<Metrics> metrics =
      is_last && state.sample > 0 ? measure(0, on_failure) : sampled;
  if (!metrics) return std::nullopt;

  // The verdict is recorded only here, so that an interrupted evaluation is not counted twice.
  state.metrics = *metrics;
  state.evaluations_since_best = since_best;
  state.is_out_of_patience = is_out_of_patience;
  if (is_best) {
    state.best_step = state.step;
    state.best_score = score;
  }
  progress_->log(trainer_->run(), "val/", *metrics, state.step);
  progress_->print_evaluation(state.step, *metrics);
  if (is_out_of_patience) {
    progress_->info(concat("stopping early: val/", eval.best_metric,
                           " has not improved since step ", state.best_step.value_or(0)));
  }
  return Score{score, is_best};
}

std::optional<Metrics> Evaluator::measure(std::int64_t sample,
                                          const std::function<void()>& on_failure) {
  const std::string& best_metric = trainer_->arguments().eval.best_metric;
  // Only a pass over all the data is long enough to be worth continuing after a preemption.
  EvaluationSums sample_sums;
  const auto show = [&](std::int64_t done) {
    progress_->show_evaluation(done, sample > 0 ? sample : size_);
  };
  std::optional<Predictions> result;
  try {
    result = evaluate_on(*trainer_, *inputs_.validation,
                         {.metrics_function = inputs_.metrics_function,
                          .collectives = inputs_.collectives,
                          .sample = sample,
                          .sums = sample > 0 ? &sample_sums : &state_->evaluation_sums,
                          .on_progress = show});
    trainer_->world().together([&] {
      require(!result || result->metrics.contains(best_metric), "the evaluation gave no ",
              store::in_quotes(best_metric), "; set eval.best_metric to a metric that it gives");
    });
  } catch (...) {
    state_->evaluation_sums = {};
    on_failure();
    throw;
  }
  if (!result) return std::nullopt;
  const Metrics& metrics = result->metrics;
  trainer_->world().together([&] {
    if (!metrics.contains("loss") || std::isfinite(metrics.at("loss"))) return;
    progress_->log(trainer_->run(), "val/", metrics, state_->step);
    throw non_finite_error("the validation loss", state_->step);
  });
  return metrics;
}

}  // namespace waypost::trainer
