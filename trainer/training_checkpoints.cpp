// The part of `Training` that saves and resumes.

#include "store/text.hpp"
#include "trainer/device.hpp"
#include "trainer/training.hpp"

namespace waypost::trainer {

void Training::resume() {
  std::string checkpoint;
  world_.together([&] {
    if (!is_rank_0()) return;
    writer_.emplace(trainer_->run(), saved_model_, *arguments_);
    if (const std::optional<Checkpoint> found = trainer_->run().resume()) checkpoint = found->path;
  });
  checkpoint = world_.broadcast(checkpoint);
  world_.together([&] {
    if (!checkpoint.empty()) {
      state_ = read_state(checkpoint, *arguments_);
      load_weights(saved_model_, checkpoint);
    }
    plan_steps();
    if (state_.is_finished()) return;
    updater_.emplace(trainer_->create_optimizer_and_scheduler(state_.steps),
                     arguments_->optimizer.clip);
    if (checkpoint.empty()) return;
    updater_->load(checkpoint, trainer_->device());
    if (state_.callbacks.size() != inputs_.callbacks.size()) return;
    for (std::size_t index = 0; index < inputs_.callbacks.size(); ++index)
      inputs_.callbacks[index]->restore(state_.callbacks[index]);
  });
  progress_.emplace(*arguments_, /*is_silent=*/!is_rank_0());
  if (!checkpoint.empty() && !state_.is_finished())
    progress_->note(store::concat("continuing from the checkpoint at step ", state_.step));
}

void Training::plan_steps() {
  const std::int64_t planned_before = state_.steps;
  state_.steps = arguments_->steps
                     ? *arguments_->steps
                     : state_.step + plan_.steps_left(state_.place, *inputs_.training->size(),
                                                      arguments_->epochs);
  state_.owes_evaluation &= inputs_.validation != nullptr;
  if (state_.is_stopping && state_.steps > planned_before) {
    state_.is_stopping = false;
    state_.evaluations_since_best = 0;
  }
}

void Training::begin_checkpoint() {
  is_checkpoint_due_ = false;
  world_.together([this] {
    if (!writer_) return;
    finish_checkpoint(/*is_vital=*/false);
    state_.callbacks.clear();
    for (const std::shared_ptr<Callback>& callback : inputs_.callbacks)
      state_.callbacks.push_back(callback->state());
    writer_->begin(state_, updater_->state(), score_);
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
  std::string best;
  world_.together([&] {
    if (is_rank_0()) best = best_checkpoint_of(trainer_->run());
  });
  best = world_.broadcast(best);
  world_.together([&] {
    if (!best.empty()) load_weights(saved_model_, best);
  });
}

}  // namespace waypost::trainer
