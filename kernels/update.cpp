#include "kernels/update.hpp"

#include <cmath>

namespace waypost::kernels {

Coefficients<float> coefficients_for(const AdamSettings& settings, std::int64_t step,
                                     double gradient_scale) {
  const auto steps = static_cast<double>(step);
  const double decoupled = settings.decouples_decay ? settings.weight_decay : 0;
  Coefficients<float> made{};
  made.gradient_scale = static_cast<float>(gradient_scale);
  made.penalty = static_cast<float>(settings.weight_decay - decoupled);
  made.decay = static_cast<float>(1 - (settings.learning_rate * decoupled));
  made.step = -static_cast<float>(settings.learning_rate / (1 - std::pow(settings.beta1, steps)));
  made.first_keeps = static_cast<float>(settings.beta1);
  made.first_takes = static_cast<float>(1 - settings.beta1);
  made.second_keeps = static_cast<float>(settings.beta2);
  made.second_takes = static_cast<float>(1 - settings.beta2);
  made.correction = static_cast<float>(1 / std::sqrt(1 - std::pow(settings.beta2, steps)));
  made.epsilon = static_cast<float>(settings.epsilon);
  return made;
}

Coefficients<float> coefficients_for(const SgdSettings& settings, std::int64_t step,
                                     double gradient_scale) {
  Coefficients<float> made{};
  made.gradient_scale = static_cast<float>(gradient_scale);
  made.penalty = static_cast<float>(settings.weight_decay);
  made.decay = 1;
  made.step = -static_cast<float>(settings.learning_rate);
  made.first_keeps = static_cast<float>(settings.momentum);
  made.first_takes = step == 1 ? 1 : static_cast<float>(1 - settings.dampening);
  made.gradient_share = settings.nesterov ? 1 : 0;
  made.first_share = settings.nesterov ? made.first_keeps : 1;
  return made;
}

}  // namespace waypost::kernels
