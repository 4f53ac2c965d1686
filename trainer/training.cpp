#include "trainer/training.hpp"

#include <cmath>
#include <iostream>
#include <limits>
#include <optional>

#include <waypost/waypost.hpp>

#include "store/text.hpp"
#include "trainer/corpus.hpp"
#include "trainer/earlier_training.hpp"
#include "trainer/learner.hpp"
#include "trainer/progress.hpp"

namespace waypost::trainer {
namespace {

using store::concat;

/// LibTorch's messages go on with a stack trace.
std::string first_line(const std::exception& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

class Training {
 public:
  Training(const Config& config, const Corpus& corpus, Run& run)
      : config_(&config), corpus_(&corpus), run_(&run), learner_(config, corpus.alphabet_size()) {}

  State run(const std::function<bool()>& must_stop) {
    const std::int64_t steps_done = resume();
    if (steps_done >= config_->steps) {
      std::cout << concat(run_->key(), ": already trained for ", steps_done, " steps\n");
      for (const std::string& change : changed_settings(run_->store() / run_->key(), *config_)) {
        std::cerr << concat("waypost: ", store::printable(change),
                            ", but no step is left to train with it\n");
      }
      return State::finished;
    }
    log_setup();
    Progress progress(steps_done, config_->steps, config_->batch_size * config_->model.context);
    for (std::int64_t step = steps_done + 1; step < config_->steps; ++step) {
      progress.update(step, train_step(step));
      std::optional<double> validation_loss;
      if (is_due(step, config_->eval_every)) {
        validation_loss = sample_loss();
        run_->log({{"val/loss", *validation_loss}}, step);
        progress.say(concat("step ", step, "  val/loss ", format_loss(*validation_loss)));
      }
      if (must_stop()) {
        save(step, validation_loss);
        progress.say(concat("stopped after step ", step,
                            "; to go on, run the same command with tracking.key=", run_->key()));
        return State::preempted;
      }
      if (is_due(step, config_->checkpoint_every)) try_to_save(step, validation_loss, progress);
    }
    progress.update(config_->steps, train_step(config_->steps));
    final_loss_ = learner_.evaluate(corpus_->held_out(std::numeric_limits<std::size_t>::max()));
    run_->log({{"val/loss", *final_loss_}}, config_->steps);
    save(config_->steps, sample_loss());
    return State::finished;
  }

  [[nodiscard]] std::optional<double> final_loss() const { return final_loss_; }

 private:
  /// Returns how many steps are done.
  std::int64_t resume() {
    const std::optional<Checkpoint> checkpoint = run_->resume();
    if (!checkpoint) return 0;
    require_same_shape(checkpoint->path, *config_, *corpus_);
    learner_.load(checkpoint->path);
    std::cerr << concat("continuing from the checkpoint at step ", checkpoint->step, "\n");
    return checkpoint->step;
  }

  void log_setup() {
    // A config that came through a pipe cannot be read again.
    if (std::filesystem::is_regular_file(config_->file)) run_->log_file(config_->file);
    run_->log_params(config_->parameters);
    run_->log_params({{"data", Value::map({{"hash", corpus_->hash()}})}});
    run_->log_other("parameter_count", learner_.parameter_count());
  }

  double train_step(std::int64_t step) {
    const double learning_rate = config_->optimizer.learning_rate_at(step, config_->steps);
    const auto [loss, gradient_norm] = learner_.train_on(
        corpus_->training_batch(config_->seed, step, config_->batch_size), learning_rate);
    const bool has_diverged = !std::isfinite(loss) || !std::isfinite(gradient_norm);
    if (is_due(step, config_->log_every) || step == config_->steps || has_diverged) {
      run_->log({{"train/loss", loss},
                 {"train/learning_rate", learning_rate},
                 {"train/gradient_norm", gradient_norm}},
                step);
    }
    if (has_diverged) {
      throw Error(ErrorKind::invalid, concat("the loss or its gradient is not finite at step ",
                                             step, "; try a lower optimizer.learning_rate"));
    }
    return loss;
  }

  /// Over the same part of the held-out text each time, so that checkpoints' scores compare.
  double sample_loss() {
    const auto windows = static_cast<std::size_t>(config_->eval_batches * config_->batch_size);
    return learner_.evaluate(corpus_->held_out(windows));
  }

  void save(std::int64_t step, std::optional<double> score) {
    const auto write = [&](const std::filesystem::path& folder) {
      learner_.save(folder);
      save_shape(folder, *config_, *corpus_);
    };
    try {
      run_->checkpoint(step, write, {.score = score});
    } catch (const std::exception& error) {
      throw Error(ErrorKind::io,
                  concat("the checkpoint at step ", step, " was not saved (", first_line(error),
                         "); check the space in ", run_->store()));
    }
  }

  /// A full disk may heal, and the steps since the last checkpoint are worth keeping until then.
  void try_to_save(std::int64_t step, std::optional<double> score, Progress& progress) {
    try {
      save(step, score);
    } catch (const Error& error) {
      progress.say(concat("waypost: ", error.what()));
    }
  }

  const Config* config_;
  const Corpus* corpus_;
  Run* run_;
  Learner learner_;
  std::optional<double> final_loss_;
};

}  // namespace

bool train(const Config& config, const std::function<bool()>& must_stop) {
  // Read first, so that a mistyped path leaves no empty experiment.
  const Corpus corpus(config.data_path, config.model.context);
  refuse_other_shape_early(config, corpus);
  Run run = start(config.tracking);
  try {
    Training training(config, corpus, run);
    const State state = training.run(must_stop);
    if (const std::optional<double> loss = training.final_loss()) {
      std::cout << concat(run.key(), ": val/loss ", format_loss(*loss), " after ", config.steps,
                          " steps\n")
                << std::flush;
    }
    return run.end(state).ok() && state == State::finished;
  } catch (const std::exception& error) {
    run.end(State::failed, first_line(error));
    throw Error(ErrorKind::io, first_line(error));
  }
}

}  // namespace waypost::trainer
