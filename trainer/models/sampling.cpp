#include "trainer/models/sampling.hpp"

#include <torch/utils.h>

namespace waypost::trainer {
namespace {

Token draw_token(const torch::Tensor& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return logits.argmax().item<Token>();
  const std::int64_t kept =
      sampling.top_k > 0 ? std::min(sampling.top_k, logits.numel()) : logits.numel();
  const auto [likeliest, tokens] = logits.to(torch::kDouble).topk(kept);
  const torch::Tensor probabilities =
      ((likeliest - likeliest[0]) / sampling.temperature).softmax(0);
  const torch::Tensor is_in_nucleus = (probabilities.cumsum(0) - probabilities).lt(sampling.top_p);
  is_in_nucleus[0].fill_(true);
  return tokens[(probabilities * is_in_nucleus).multinomial(1).item<std::int64_t>()].item<Token>();
}

}  // namespace

void sample(LanguageModel& model, Tokens prompt, const Sampling& sampling,
            const std::function<bool(Token)>& on_token) {
  const c10::InferenceMode no_autograd;
  model.eval();
  const torch::Device device = model.parameters().front().device();
  const std::int64_t context = model.config().context;
  Tokens text = std::move(prompt);
  const Rotary& rotary = model.config().rotary;
  std::vector<KvCache> cache;
  do {
    if (std::ssize(text) > context) {
      text.erase(text.begin(), text.end() - (context - (context / 4)));
      cache.clear();
    }
    // From here on, LongRoPE rotates all keys by other frequencies than the cached ones had.
    if (std::ssize(text) == rotary.short_length_max + 1) cache.clear();
    const std::vector<std::int64_t> unseen(cache.empty() ? text.begin() : text.end() - 1,
                                           text.end());
    const torch::Tensor states =
        model.hidden(torch::tensor(unseen).unsqueeze(0).to(device), {}, &cache);
    text.push_back(draw_token(model.logits(states[0][-1]).cpu(), sampling));
  } while (on_token(text.back()));
}

}  // namespace waypost::trainer
