// The part of `Training` that keeps an exploded model from being saved over a sound one.
//
// A step's loss is that of the weights before its update, so it says nothing about the weights that
// a checkpoint of that step holds. Those are judged by the step's evaluation, else by the next
// step's loss, and else by a forward pass of their own.

#include <algorithm>
#include <cmath>

#include "trainer/base/messages.hpp"
#include "trainer/loop/evaluation.hpp"
#include "trainer/loop/training.hpp"

namespace waypost::trainer {
namespace {

/// A loss of more than so many times the first has exploded.
constexpr double explosion_factor = 100;
/// The share of each step in the moving average of the loss.
constexpr double usual_loss_rate = 0.05;

double magnitude_of(double loss) { return std::max(std::abs(loss), 1.0); }

}  // namespace

bool Training::is_exploded(double loss) const {
  return !std::isfinite(loss) || loss > explosion_factor * magnitude_of(state_.first_loss);
}

void Training::watch_for_explosion(double loss) {
  if (state_.step == 1) state_.first_loss = loss;
  if (has_loss_exploded_ && loss > usual_loss_) return;
  has_loss_exploded_ = is_exploded(loss);
  const double usual = usual_loss_.value_or(has_loss_exploded_ ? state_.first_loss : loss);
  if (!has_loss_exploded_) {
    // A rise is clipped, so that the steps on the way to an explosion hardly move the average.
    usual_loss_ = usual + (usual_loss_rate * std::min(loss - usual, magnitude_of(usual)));
    return;
  }
  usual_loss_ = usual;
  progress_->warn(store::concat("the loss has exploded at step ", state_.step,
                                "; nothing is saved until it is back at ", with_decimals(usual)));
}

bool Training::has_sound_evaluation() const {
  return score_ && state_.metrics.contains("loss") && !is_exploded(state_.metrics.at("loss"));
}

bool Training::are_weights_sound() {
  if (has_loss_exploded_) return false;
  if (has_sound_evaluation()) return true;
  // A program's `training_step` may have side effects, so it is asked only when `prediction_step`,
  // whose loss may be of another kind, leaves a doubt.
  const std::optional<double> predicted =
      loss_on(*trainer_, last_batches_, StepFunction::prediction);
  if (predicted && !is_exploded(*predicted)) return true;
  const std::optional<double> trained = loss_on(*trainer_, last_batches_, StepFunction::training);
  return !trained || !is_exploded(*trained);
}

void Training::settle_held_checkpoint(double next_loss) {
  if (!std::exchange(is_checkpoint_held_, false)) return;
  // One bad example is enough for a loss that is not finite, and it ends the run.
  const bool is_sound = std::isfinite(next_loss) ? !is_exploded(next_loss) : are_weights_sound();
  is_checkpoint_due_ |= !is_sound;
  if (writer_) is_sound ? writer_->start() : writer_->discard();
}

void Training::require_sound_weights() {
  if (are_weights_sound()) return;
  world_.together([this] {
    require_finite(saved_model_, saved_model_.weights, state_.step);
    throw Error(ErrorKind::invalid,
                store::concat("the loss has exploded, so the model of step ", state_.step,
                              " is not saved; run the same command with a lower "
                              "optimizer.learning_rate, which goes on from the last checkpoint"));
  });
}

}  // namespace waypost::trainer
