// The part of `Training` that saves and resumes.

#include <algorithm>
#include <typeinfo>

#include "store/base/text.hpp"
#include "trainer/loop/training.hpp"

namespace waypost::trainer {
namespace {

/// So that adding one, on any rank, does not give another its state.
std::map<std::string, Callback*> by_state_name(
    std::span<const std::shared_ptr<Callback>> callbacks) {
  std::map<std::string, Callback*> named;
  std::map<std::string, int> counts;
  for (const std::shared_ptr<Callback>& pointer : callbacks) {
    Callback& callback = *pointer;
    const std::string type = c10::demangle(typeid(callback).name());
    named[store::concat(type, " ", ++counts[type])] = &callback;
  }
  return named;
}

std::string checkpoint_to_resume(Run& run, std::optional<std::int64_t> step) {
  if (!step) return run.resume().value_or(Checkpoint()).path;
  const Checkpoint chosen = intact_checkpoint_at(run, *step);
  run.rewind(*step);
  return chosen.path;
}

}  // namespace

TrainingState Training::state_if_it_fits(const std::filesystem::path& checkpoint) const {
  TrainingState state = read_state(checkpoint, *arguments_);
  require_same_tensors(saved_model_, checkpoint);
  std::vector<std::string> differing;
  std::ranges::set_symmetric_difference(state.trained, trained_, std::back_inserter(differing));
  if (differing.empty()) return state;
  throw Error(ErrorKind::invalid,
              store::concat("the experiment's checkpoint was trained with ", differing.front(),
                            std::ranges::binary_search(trained_, differing.front()) ? " frozen"
                                                                                    : " not frozen",
                            "; go back to that, or use another key"));
}

void Training::resume() {
  std::string checkpoint;
  world_.together([&] {
    if (!is_rank_0()) return;
    writer_.emplace(trainer_->run(), saved_model_, *arguments_);
    checkpoint = checkpoint_to_resume(trainer_->run(), arguments_->checkpoint.resume_from);
  });
  checkpoint = world_.broadcast(checkpoint);
  world_.together([&] {
    state_.trained = trained_;
    if (!checkpoint.empty()) {
      state_ = state_if_it_fits(checkpoint);
      load_weights(saved_model_, checkpoint);
    }
    for (const auto& [name, callback] : by_state_name(inputs_.callbacks)) {
      if (state_.callbacks.contains(name)) callback->restore(state_.callbacks.at(name));
    }
    plan_steps();
    if (state_.is_finished()) return;
    updater_.emplace(trainer_->create_optimizer_and_scheduler(state_.steps),
                     arguments_->optimizer.clip);
    if (!checkpoint.empty()) updater_->load(checkpoint, trainer_->device());
  });
  progress_.emplace(*arguments_, /*is_silent=*/!is_rank_0());
  if (!checkpoint.empty() && !state_.is_finished())
    progress_->info(store::concat("continuing from the checkpoint at step ", state_.step));
}

void Training::plan_steps() {
  const bool was_finished = state_.is_finished();
  const std::int64_t requested_steps = arguments_->steps.value_or(0);
  const std::int64_t requested_epochs = arguments_->steps ? 0 : arguments_->epochs;
  const bool is_raised =
      requested_steps > state_.requested_steps || requested_epochs > state_.requested_epochs;
  const std::int64_t patience = arguments_->eval.patience;
  state_.requested_steps = requested_steps;
  state_.requested_epochs = requested_epochs;
  if (arguments_->steps) {
    state_.steps = requested_steps;
  } else if (is_raised || !was_finished || state_.has_stopped_early()) {
    state_.steps = state_.step +
                   plan_.steps_left(state_.position, *inputs_.training->size(), requested_epochs);
  }
  if (is_raised && state_.has_stopped_early()) state_.evaluations_since_best = 0;
  state_.is_stop_requested &= !is_raised;
  state_.is_out_of_patience &= patience > 0 && state_.evaluations_since_best >= patience;
  // A plan that has shrunk to this step still ends with an evaluation.
  state_.is_evaluation_pending |= !was_finished && state_.is_at_last_step();
  state_.is_evaluation_pending &= inputs_.validation != nullptr;
}

void Training::begin_checkpoint(bool is_held) {
  is_checkpoint_due_ = false;
  is_checkpoint_held_ = is_held;
  world_.together([&] {
    if (!writer_) return;
    finish_checkpoint(/*is_vital=*/false);
    state_.callbacks.clear();
    for (const auto& [name, callback] : by_state_name(inputs_.callbacks)) {
      if (std::string text = callback->state(); !text.empty())
        state_.callbacks[name] = std::move(text);
    }
    writer_->copy(state_, updater_->state(), score_);
    if (!is_held) writer_->start();
  });
}

/// A vital one is awaited by every rank. Another is rank 0's concern, and it may be lost: a full
/// disk may heal, and the steps since the last checkpoint are worth keeping until then.
void Training::finish_checkpoint(bool is_vital) {
  if (is_vital) {
    world_.together([this] {
      if (writer_) writer_->finish();
    });
    return;
  }
  try {
    writer_->finish();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::io) throw;
    progress_->warn(error.what());
  }
}

void Training::load_best_checkpoint() {
  std::optional<Checkpoint> best;
  world_.together([&] {
    if (is_rank_0()) best = best_intact_checkpoint(trainer_->run());
  });
  const std::string folder = world_.broadcast(best ? best->path.native() : "");
  std::optional<std::int64_t> step;
  world_.together([&] {
    if (folder.empty()) return;
    load_weights(saved_model_, folder);
    step = read_state(folder, *arguments_).step;
  });
  if (step == state_.best_step) return;
  progress_->warn(store::concat("the best checkpoint, at step ", state_.best_step.value_or(0),
                                ", is lost, so the model has the weights of step ",
                                step.value_or(state_.step)));
  state_.best_step = step;
}

}  // namespace waypost::trainer
