#pragma once

#include <functional>

#include "trainer/models/language_model.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

struct Sampling {
  /// 0 always takes the likeliest token.
  double temperature = 0.8;
  /// Only so many of the likeliest are drawn from. 0 is all.
  std::int64_t top_k = 50;
  /// And of those, only the fewest whose chances reach this.
  double top_p = 1;
};

/// Draws from LibTorch's default generator, for as long as `on_token` returns true. A text that
/// outgrows the model's context goes on from its last three quarters of that. There is a prompt.
void sample(LanguageModel& model, Tokens prompt, const Sampling& sampling,
            const std::function<bool(Token)>& on_token);

}  // namespace waypost::trainer
