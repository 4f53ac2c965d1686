#include "trainer/models/language_model.hpp"

#include <algorithm>
#include <cmath>

namespace waypost::trainer {

namespace {

/// Past this, keeping every chance of attention would cost more memory than it saves time.
constexpr std::int64_t fused_attention_length_max = 512;

}  // namespace

Output LanguageModel::forward(const Tensors& batch) {
  torch::Tensor states = hidden(batch.at("input_ids"), nullptr).flatten(0, 1);
  torch::Tensor labels = batch.at("labels").flatten();
  // The output layer is the costliest, and prompts and padding have no use for it.
  const torch::Tensor places = labels.ne(no_label).nonzero().flatten();
  if (places.numel() < labels.numel()) {
    states = states.index_select(0, places);
    labels = labels.index_select(0, places);
  }
  return {.loss_sum =
              is_fused()
                  ? fused::linear_cross_entropy(states, head_, labels, fused::current_products())
                  : torch::cross_entropy_loss(logits(states), labels, {}, at::Reduction::Sum),
          .count = places.numel()};
}

torch::Tensor LanguageModel::logits(const torch::Tensor& hidden) const {
  return linear(hidden, head_).to(torch::kFloat);
}

torch::Tensor LanguageModel::add_weights(const std::string& name, torch::Tensor weights) {
  // LibTorch keeps dots for its own nesting.
  std::string registered = name;
  std::ranges::replace(registered, '.', '/');
  return saved_.weights[name] = register_parameter(registered, std::move(weights));
}

torch::Tensor LanguageModel::take(const WeightSource& source, const std::string& name,
                                  const std::vector<std::int64_t>& shape) {
  const torch::Tensor weights = source(name, shape);
  if (weights.defined()) return add_weights(name, weights);
  saved_.weights[name] = torch::zeros(shape);  // Transformers expects the bias.
  return {};
}

const Projection* LanguageModel::take_projection(const WeightSource& source,
                                                 const std::string& name, std::int64_t inputs,
                                                 std::int64_t outputs, bool has_bias) {
  const bool is_transposed = config_.family == Family::gpt2;
  const torch::Tensor weights =
      take(source, name + ".weight",
           is_transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs});
  Projection projection{name, fused::Matrix(weights, is_transposed),
                        has_bias ? take(source, name + ".bias", {outputs}) : torch::Tensor()};
  return projections_.emplace_back(std::make_unique<Projection>(std::move(projection))).get();
}

void LanguageModel::take_head(const WeightSource& source, const torch::Tensor& embedding) {
  head_ = fused::Matrix(config_.is_tied ? embedding
                                        : take(source, "lm_head.weight", embedding.sizes().vec()));
}

torch::Tensor LanguageModel::embed(const torch::Tensor& embedding,
                                   const torch::Tensor& tokens) const {
  // A sparse gradient is added straight to the output layer's, and saves a table of zeros.
  const bool is_sparse = is_fused() && config_.is_tied && tokens.numel() * 4 < config_.vocabulary;
  return torch::embedding(embedding, tokens, /*padding_idx=*/-1, /*scale_grad_by_freq=*/false,
                          is_sparse);
}

torch::Tensor LanguageModel::linear(const torch::Tensor& input, const fused::Matrix& matrix,
                                    const torch::Tensor& bias) const {
  if (!is_fused())
    return torch::linear(input, matrix.is_transposed() ? matrix.weights().t() : matrix.weights(),
                         bias);
  return fused::linear(input, matrix, bias, fused::current_products());
}

torch::Tensor LanguageModel::project(const Projection* projection,
                                     const torch::Tensor& input) const {
  torch::Tensor output = linear(input, projection->matrix, projection->bias);
  if (!projection->down.weights().defined()) return output;
  const torch::Tensor narrow = linear(drop(input, projection->dropout), projection->down);
  return output.add(linear(narrow, projection->up), projection->scale);
}

torch::Tensor LanguageModel::normalize(const torch::Tensor& input, const torch::Tensor& scale,
                                       const torch::Tensor& bias) const {
  const bool centres = config_.family == Family::gpt2;
  if (is_fused()) return fused::normalize(input, scale, bias, config_.norm_epsilon, centres);
  if (centres) return torch::layer_norm(input, {config_.width}, scale, bias, config_.norm_epsilon);
  return scale * (input * torch::rsqrt(input.square().mean(-1, true) + config_.norm_epsilon));
}

torch::Tensor LanguageModel::drop(const torch::Tensor& input, double chance) const {
  if (chance == 0 || !is_training()) return input;
  return is_fused() ? input * fused::dropout_mask(input.sizes(), chance)
                    : torch::dropout(input, chance, true);
}

torch::Tensor LanguageModel::activate(const torch::Tensor& input) const {
  switch (config_.activation) {
    case Activation::gelu:
      return is_fused() ? fused::activate(input, kernels::Curve::gelu) : torch::gelu(input);
    case Activation::gelu_tanh:
      return is_fused() ? fused::activate(input, kernels::Curve::gelu_tanh)
                        : torch::gelu(input, "tanh");
    case Activation::silu:
      return is_fused() ? fused::activate(input, kernels::Curve::silu) : torch::silu(input);
    case Activation::relu:
      break;
  }
  return torch::relu(input);
}

torch::Tensor LanguageModel::attend(const torch::Tensor& input, std::size_t layer,
                                    AttentionMemory* memory) const {
  const std::int64_t length = input.size(1);
  const double dropout = is_training() ? config_.attention_dropout : 0;
  const double scale = config_.attention_scale(layer);
  if (is_fused() && memory == nullptr && length <= fused_attention_length_max) {
    torch::Tensor mask;
    if (dropout > 0)
      mask = fused::dropout_mask({input.size(0), config_.heads, length, length}, dropout);
    return fused::attend(input, mask,
                         {config_.heads, config_.key_heads, scale, fused::current_products()});
  }
  const std::vector<torch::Tensor> parts =
      input.unflatten(2, {-1, config_.head_width})
          .split_with_sizes({config_.heads, config_.key_heads, config_.key_heads}, 2);
  torch::Tensor keys = parts[1].transpose(1, 2);
  torch::Tensor values = parts[2].transpose(1, 2);
  if (memory != nullptr && layer < memory->keys.size()) {
    keys = memory->keys[layer] = torch::cat({memory->keys[layer], keys}, 2);
    values = memory->values[layer] = torch::cat({memory->values[layer], values}, 2);
  } else if (memory != nullptr) {
    memory->keys.push_back(keys);
    memory->values.push_back(values);
  }
  if (const std::int64_t group = config_.heads / config_.key_heads; group > 1) {
    keys = keys.repeat_interleave(group, 1);
    values = values.repeat_interleave(group, 1);
  }
  // Without bf16 hardware, LibTorch's attention in that type is many times slower.
  const bool is_emulated =
      is_fused() && fused::current_products() == fused::Products::emulated_bf16;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(is_emulated ? c10::autocast_dispatch_keyset
                                                                   : c10::DispatchKeySet());
  const torch::Tensor mixed =
      torch::scaled_dot_product_attention(parts[0].transpose(1, 2), keys, values, /*attn_mask=*/{},
                                          dropout, /*is_causal=*/length > 1, scale);
  return mixed.transpose(1, 2).flatten(2).to(input.scalar_type());
}

}  // namespace waypost::trainer
