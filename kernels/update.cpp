#include "kernels/update.hpp"

#include <cmath>

namespace waypost::kernels {

Coefficients<float> coefficients_for(const AdamSettings& settings, std::int64_t step,
                                     double gradient_scale) {
  const auto steps = static_cast<double>(step);
  const double decoupled = settings.decouples_decay ? settings.weight_decay : 0;
  Coefficients<float> made{};
  made.gradient_scale = static_cast<float>(gradient_scale);
  made.l2_penalty = static_cast<float>(settings.weight_decay - decoupled);
  made.decay = static_cast<float>(1 - (settings.learning_rate * decoupled));
  made.step = -static_cast<float>(settings.learning_rate / (1 - std::pow(settings.beta1, steps)));
  made.exp_avg_decay = static_cast<float>(settings.beta1);
  made.exp_avg_gain = static_cast<float>(1 - settings.beta1);
  made.exp_avg_sq_decay = static_cast<float>(settings.beta2);
  made.exp_avg_sq_gain = static_cast<float>(1 - settings.beta2);
  made.correction = static_cast<float>(1 / std::sqrt(1 - std::pow(settings.beta2, steps)));
  made.epsilon = static_cast<float>(settings.epsilon);
  return made;
}

Coefficients<float> coefficients_for(const SgdSettings& settings, std::int64_t step,
                                     double gradient_scale) {
  Coefficients<float> made{};
  made.gradient_scale = static_cast<float>(gradient_scale);
  made.l2_penalty = static_cast<float>(settings.weight_decay);
  made.decay = 1;
  made.step = -static_cast<float>(settings.learning_rate);
  made.exp_avg_decay = static_cast<float>(settings.momentum);
  made.exp_avg_gain = step == 1 ? 1 : static_cast<float>(1 - settings.dampening);
  made.gradient_weight = settings.nesterov ? 1 : 0;
  made.momentum_weight = settings.nesterov ? made.exp_avg_decay : 1;
  return made;
}

}  // namespace waypost::kernels
