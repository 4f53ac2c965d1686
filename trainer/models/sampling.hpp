// Generates text with a `LanguageModel`, one token at a time, for `waypost generate`.
#pragma once

#include <functional>

#include "trainer/models/language_model.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

struct Sampling {
  /// 0 always takes the likeliest token.
  double temperature = 0.8;
  /// Only this many of the likeliest tokens are drawn from. 0 means all.
  std::int64_t top_k = 50;
  /// Of those, only the smallest set whose probabilities add up to this is drawn from.
  double top_p = 1;
};

/// Continues `prompt`, which must not be empty, for as long as `on_token` returns true. It draws
/// from LibTorch's default generator. When the text outgrows the model's context, generation
/// continues from as many of the last tokens as fill three quarters of the context.
void sample(LanguageModel& model, Tokens prompt, const Sampling& sampling,
            const std::function<bool(Token)>& on_token);

}  // namespace waypost::trainer
