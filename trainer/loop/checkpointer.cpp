#include "trainer/loop/checkpointer.hpp"

#include <algorithm>
#include <sstream>
#include <typeinfo>

#include "trainer/loop/checkpoint_weights.hpp"
#include "trainer/loop/evaluation.hpp"

namespace waypost::trainer {
namespace {

/// Names each callback by its class and its number within that class, so that adding a callback,
/// on any rank, does not hand it the state of another.
std::map<std::string, Callback*> by_state_name(
    std::span<const std::shared_ptr<Callback>> callbacks) {
  std::map<std::string, Callback*> named;
  std::map<std::string, int> counts;
  for (const std::shared_ptr<Callback>& pointer : callbacks) {
    Callback& callback = *pointer;
    const std::string type = c10::demangle(typeid(callback).name());
    named[concat(type, " ", ++counts[type])] = &callback;
  }
  return named;
}

std::vector<Path> checkpoint_to_resume(Run& run, std::optional<std::int64_t> step) {
  if (!step) return run.resume().value_or(Checkpoint()).shards;
  const Checkpoint chosen = intact_checkpoint_at(run, *step);
  run.rewind(*step);
  return chosen.shards;
}

}  // namespace

Checkpointer::Checkpointer(Trainer& trainer, const TrainingInputs& inputs, TrainingState& state,
                           Progress& progress, const DivergenceDetector& divergence)
    : trainer_(&trainer),
      callbacks_(by_state_name(inputs.callbacks)),
      state_(&state),
      progress_(&progress),
      divergence_(&divergence),
      model_(trainer.model().saved()) {
  for (const auto& [name, weights] : model_.weights) {
    if (weights.requires_grad()) state.trained.push_back(name);
  }
}

TrainingState Checkpointer::read_fitting_state(const std::filesystem::path& checkpoint) const {
  TrainingState saved = read_state(checkpoint, trainer_->arguments());
  require_same_tensors(model_, checkpoint);
  std::vector<std::string> differing;
  std::ranges::set_symmetric_difference(saved.trained, state_->trained,
                                        std::back_inserter(differing));
  if (differing.empty()) return saved;
  const bool was_frozen = std::ranges::binary_search(state_->trained, differing.front());
  refuse_change(differing.front() + (was_frozen ? " frozen" : " not frozen"));
}

void Checkpointer::require_resumable() const {
  check_last_checkpoint(trainer_->arguments().tracking, [this](const std::filesystem::path& last) {
    std::ignore = read_fitting_state(last);
  });
}

std::vector<Path> Checkpointer::open() {
  const World& world = trainer_->world();
  const TrainingArguments& arguments = trainer_->arguments();
  std::string folders;
  world.together([&] {
    if (world.rank() == 0 || arguments.optimizer.shard) writer_.emplace(*trainer_, model_);
    if (world.rank() != 0) return;
    for (const Path& one : checkpoint_to_resume(trainer_->run(), arguments.checkpoint.resume_from))
      folders += one.native() + '\0';
  });
  std::istringstream received(world.broadcast(folders));
  std::vector<Path> shards;
  for (std::string one; std::getline(received, one, '\0');) shards.emplace_back(one);
  return shards;
}

void Checkpointer::restore(const std::filesystem::path& checkpoint) {
  *state_ = read_fitting_state(checkpoint);
  load_weights(model_, checkpoint);
  for (const auto& [name, callback] : callbacks_) {
    if (state_->callbacks.contains(name)) callback->restore(state_->callbacks.at(name));
  }
}

void Checkpointer::after_step(std::vector<Tensors> batches) {
  last_batches_ = std::move(batches);
  score_.reset();
  is_requested_ |= state_->is_at_multiple_of(trainer_->arguments().checkpoint.every);
}

void Checkpointer::after_evaluation(Score score) {
  const CheckpointArguments& arguments = trainer_->arguments().checkpoint;
  score_ = score.value;
  is_requested_ |= score.is_best && (arguments.best || arguments.loads_best_at_end);
}

void Checkpointer::begin(const OptimizerDriver& optimizer, bool is_held) {
  is_requested_ = false;
  is_held_ = is_held;
  trainer_->world().together([&] {
    if (!writer_) return;
    wait_for_writer();
    state_->callbacks.clear();
    for (const auto& [name, callback] : callbacks_) {
      if (std::string text = callback->state(); !text.empty())
        state_->callbacks[name] = std::move(text);
    }
    writer_->copy(*state_, optimizer.state(), score_);
    if (!is_held) writer_->start();
  });
}

void Checkpointer::before_update(const std::function<double()>& read_loss) {
  if (writer_) writer_->before_update();
  if (!is_held_) return;
  const double next_loss = read_loss();
  is_held_ = false;
  // One bad example is enough for a loss that is not finite, so that loss does not prove that the
  // weights are bad. It ends the run, which makes this checkpoint worth a test of its own.
  const bool is_sound =
      std::isfinite(next_loss) ? !divergence_->is_exploded(next_loss) : are_weights_sound();
  is_requested_ |= !is_sound;
  if (writer_) is_sound ? writer_->start() : writer_->discard();
}

void Checkpointer::save_if_sound(const OptimizerDriver& optimizer) {
  if (are_weights_sound()) begin(optimizer, /*is_held=*/false);
}

void Checkpointer::save_last(const OptimizerDriver& optimizer) {
  if (!are_weights_sound()) {
    trainer_->world().together([this] {
      require_finite(model_, model_.weights, state_->step);
      throw Error(ErrorKind::invalid,
                  concat("the loss has exploded, so the model of step ", state_->step,
                         " is not saved; run the same command with a lower "
                         "optimizer.learning_rate, which goes on from the last checkpoint"));
    });
  }
  begin(optimizer, /*is_held=*/false);
  trainer_->world().together([this] {
    if (writer_) writer_->finish();
  });
}

bool Checkpointer::has_sound_evaluation() const {
  const Metrics& metrics = state_->metrics;
  return score_ && metrics.contains("loss") && !divergence_->is_exploded(metrics.at("loss"));
}

bool Checkpointer::are_weights_sound() {
  if (divergence_->has_diverged()) return false;
  if (has_sound_evaluation()) return true;
  // A program's `training_step` may have side effects, so it is asked only when `prediction_step`,
  // whose loss may be of another kind, leaves a doubt.
  const auto predicted = loss_on(*trainer_, last_batches_, StepFunction::prediction);
  if (predicted && !divergence_->is_exploded(*predicted)) return true;
  const auto trained = loss_on(*trainer_, last_batches_, StepFunction::training);
  return !trained || !divergence_->is_exploded(*trained);
}

void Checkpointer::poll() {
  if (writer_ && writer_->has_outcome()) wait_for_writer();
}

// A checkpoint before the last may be lost without ending the run: a full disk may get space again,
// and the steps since the last saved checkpoint are worth keeping until then.
void Checkpointer::wait_for_writer() {
  try {
    writer_->finish();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::io) throw;
    warn(error);
  }
}

void Checkpointer::warn(const Error& error) const {
  if (const int rank = trainer_->world().rank(); rank != 0) {
    print_message(trainer_->arguments().tracking,
                  concat("waypost: rank ", rank, ": ", error.what()));
  } else {
    progress_->warn(error.what());
  }
}

void Checkpointer::finish_after_failure() {
  try {
    if (writer_) writer_->finish();
  } catch (const Error& error) {
    warn(error);
  }
}

void Checkpointer::load_best() {
  const World& world = trainer_->world();
  std::optional<Checkpoint> best;
  world.together([&] {
    if (world.rank() == 0) best = best_intact_checkpoint(trainer_->run());
  });
  const std::string folder = world.broadcast(best ? best->path.native() : "");
  std::optional<std::int64_t> step;
  world.together([&] {
    if (folder.empty()) return;
    load_weights(model_, folder);
    step = read_state(folder, trainer_->arguments()).step;
  });
  if (step == state_->best_step) return;
  progress_->warn(concat("the best checkpoint, at step ", state_->best_step.value_or(0),
                         ", is lost, so the model has the weights of step ",
                         step.value_or(state_->step)));
  state_->best_step = step;
}

}  // namespace waypost::trainer
