// Detects that a training has diverged, which messages and the user docs call an exploded loss.
// While it has, `Checkpointer` saves nothing and `Evaluator` counts no score as the best, so that a
// ruined model never replaces a sound one. The thresholds are the two constants below.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "trainer/base/messages.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

/// Every rank gives its detector the same losses, so all ranks reach the same verdict. Only the
/// first loss survives a resume, which is enough because no checkpoint is saved while diverged.
class DivergenceDetector {
 public:
  /// `state` must outlive the detector, which keeps `first_loss` there.
  explicit DivergenceDetector(TrainingState& state) : state_(&state) {}

  /// Whether `loss` is not finite, or far above the loss of the first step.
  [[nodiscard]] bool is_exploded(double loss) const {
    return !std::isfinite(loss) || loss > explosion_factor * magnitude_of(state_->first_loss);
  }

  /// Takes each step's loss in turn. Returns true if a divergence begins with it.
  bool observe(double loss, std::int64_t step) {
    if (step == 1) state_->first_loss = loss;
    if (has_diverged_ && loss > usual_loss_) return false;
    has_diverged_ = is_exploded(loss);
    const double usual = usual_loss_.value_or(has_diverged_ ? state_->first_loss : loss);
    // A rise is clipped, so that the steps on the way to an explosion hardly move the average.
    const double change = has_diverged_ ? 0 : std::min(loss - usual, magnitude_of(usual));
    usual_loss_ = usual + (averaging_rate * change);
    return has_diverged_;
  }

  /// True from an exploded loss until the loss is back at `usual_loss`.
  [[nodiscard]] bool has_diverged() const { return has_diverged_; }
  /// A moving average of the losses outside divergences. `observe` must have been called.
  [[nodiscard]] double usual_loss() const { return usual_loss_.value(); }

 private:
  /// A loss of more than this many times the first has exploded.
  static constexpr double explosion_factor = 100;
  /// The weight of each step in the moving average.
  static constexpr double averaging_rate = 0.05;

  static double magnitude_of(double loss) { return std::max(std::abs(loss), 1.0); }

  TrainingState* state_;
  bool has_diverged_ = false;
  std::optional<double> usual_loss_;
};

/// Returns the error that ends a run at once when `what`, a loss or a gradient, is NaN or infinite.
inline Error non_finite_error(const char* what, std::int64_t step) {
  return {ErrorKind::invalid,
          concat(what, " is not finite at step ", step,
                 "; try a lower optimizer.learning_rate and, if the last checkpoint fails "
                 "too, an earlier one with checkpoint.resume_from=STEP")};
}

}  // namespace waypost::trainer
