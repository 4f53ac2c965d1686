#include "trainer/models/language_model.hpp"

#include <algorithm>
#include <cmath>

namespace waypost::trainer {

namespace {

/// The fused attention keeps all its probabilities for the backward pass. Beyond this length, that
/// costs more memory than it saves time.
constexpr std::int64_t fused_attention_length_max = 512;

}  // namespace

Output LanguageModel::forward(const Tensors& batch) {
  torch::Tensor states = hidden(batch.at("input_ids"), nullptr).flatten(0, 1);
  torch::Tensor labels = batch.at("labels").flatten();
  // The output layer is the costliest, and prompts and padding have no use for it.
  const torch::Tensor labelled = labels.ne(no_label).nonzero().flatten();
  if (labelled.numel() < labels.numel()) {
    states = states.index_select(0, labelled);
    labels = labels.index_select(0, labelled);
  }
  return {.loss_sum = is_fused() ? fused::linear_cross_entropy(states, head_, labels,
                                                               fused::current_matmul_precision())
                                 : torch::cross_entropy_loss(logits(states), labels, {},
                                                             at::Reduction::Sum),
          .count = labelled.numel()};
}

torch::Tensor LanguageModel::logits(const torch::Tensor& hidden) const {
  return linear(hidden, head_).to(torch::kFloat);
}

torch::Tensor LanguageModel::add_weights(const std::string& name, torch::Tensor weights) {
  // LibTorch refuses dots in a parameter's name, since it uses them for nested modules.
  std::string registered = name;
  std::ranges::replace(registered, '.', '/');
  return saved_.weights[name] = register_parameter(registered, std::move(weights));
}

torch::Tensor LanguageModel::load_parameter(const WeightSource& source, const std::string& name,
                                            const std::vector<std::int64_t>& shape) {
  const torch::Tensor weights = source(name, shape);
  if (weights.defined()) return add_weights(name, weights);
  saved_.weights[name] = torch::zeros(shape);  // Transformers expects the bias.
  return {};
}

const Projection* LanguageModel::load_projection(const WeightSource& source,
                                                 const std::string& name, std::int64_t inputs,
                                                 std::int64_t outputs, bool has_bias) {
  const bool is_transposed = config_.family == Family::gpt2;
  const torch::Tensor weights =
      load_parameter(source, name + ".weight",
                     is_transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs});
  Projection projection{
      name, fused::Matrix(weights, is_transposed),
      has_bias ? load_parameter(source, name + ".bias", {outputs}) : torch::Tensor()};
  return projections_.emplace_back(std::make_unique<Projection>(std::move(projection))).get();
}

void LanguageModel::load_head(const WeightSource& source, const torch::Tensor& embedding) {
  head_ = fused::Matrix(config_.is_tied
                            ? embedding
                            : load_parameter(source, "lm_head.weight", embedding.sizes().vec()));
}

torch::Tensor LanguageModel::embed(const torch::Tensor& embedding,
                                   const torch::Tensor& tokens) const {
  // A sparse gradient is added straight to the output layer's, and saves a table of zeros.
  const bool is_sparse = is_fused() && config_.is_tied && tokens.numel() * 4 < config_.vocab_size;
  return torch::embedding(embedding, tokens, /*padding_idx=*/-1, /*scale_grad_by_freq=*/false,
                          is_sparse);
}

torch::Tensor LanguageModel::linear(const torch::Tensor& input, const fused::Matrix& matrix,
                                    const torch::Tensor& bias) const {
  if (!is_fused())
    return torch::linear(input, matrix.is_transposed() ? matrix.weights().t() : matrix.weights(),
                         bias);
  return fused::linear(input, matrix, bias, fused::current_matmul_precision());
}

torch::Tensor LanguageModel::project(const Projection* projection,
                                     const torch::Tensor& input) const {
  torch::Tensor output = linear(input, projection->matrix, projection->bias);
  if (!projection->lora_a.weights().defined()) return output;
  const torch::Tensor low_rank =
      linear(apply_dropout(input, projection->dropout), projection->lora_a);
  return output.add(linear(low_rank, projection->lora_b), projection->scale);
}

torch::Tensor LanguageModel::normalize(const torch::Tensor& input, const torch::Tensor& scale,
                                       const torch::Tensor& bias) const {
  const bool subtracts_mean = config_.family == Family::gpt2;
  if (is_fused()) return fused::normalize(input, scale, bias, config_.norm_epsilon, subtracts_mean);
  if (subtracts_mean)
    return torch::layer_norm(input, {config_.hidden_size}, scale, bias, config_.norm_epsilon);
  return scale * (input * torch::rsqrt(input.square().mean(-1, true) + config_.norm_epsilon));
}

torch::Tensor LanguageModel::apply_dropout(const torch::Tensor& input, double probability) const {
  if (probability == 0 || !is_training()) return input;
  return is_fused() ? input * fused::dropout_mask(input.sizes(), probability)
                    : torch::dropout(input, probability, true);
}

torch::Tensor LanguageModel::activate(const torch::Tensor& input) const {
  const Activation activation = config_.activation;
  if (is_fused()) return fused::activate(input, activation);
  if (activation == Activation::relu) return torch::relu(input);
  if (activation == Activation::silu) return torch::silu(input);
  return torch::gelu(input, activation == Activation::gelu_tanh ? "tanh" : "none");
}

torch::Tensor LanguageModel::attend(const torch::Tensor& input, std::size_t layer,
                                    KvCache* cache) const {
  const std::int64_t length = input.size(1);
  const double dropout = is_training() ? config_.attention_dropout : 0;
  const double scale = config_.attention_scale(layer);
  if (is_fused() && cache == nullptr && length <= fused_attention_length_max) {
    torch::Tensor mask;
    if (dropout > 0)
      mask = fused::dropout_mask({input.size(0), config_.heads, length, length}, dropout);
    return fused::attend(
        input, mask, {config_.heads, config_.kv_heads, scale, fused::current_matmul_precision()});
  }
  const std::vector<torch::Tensor> parts =
      input.unflatten(2, {-1, config_.head_dim})
          .split_with_sizes({config_.heads, config_.kv_heads, config_.kv_heads}, 2);
  torch::Tensor keys = parts[1].transpose(1, 2);
  torch::Tensor values = parts[2].transpose(1, 2);
  if (cache != nullptr && layer < cache->keys.size()) {
    keys = cache->keys[layer] = torch::cat({cache->keys[layer], keys}, 2);
    values = cache->values[layer] = torch::cat({cache->values[layer], values}, 2);
  } else if (cache != nullptr) {
    cache->keys.push_back(keys);
    cache->values.push_back(values);
  }
  if (const std::int64_t group = config_.heads / config_.kv_heads; group > 1) {
    keys = keys.repeat_interleave(group, 1);
    values = values.repeat_interleave(group, 1);
  }
  // Without bf16 hardware, LibTorch's attention in that type is many times slower.
  const bool is_emulated =
      is_fused() && fused::current_matmul_precision() == fused::MatmulPrecision::emulated_bf16;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(is_emulated ? c10::autocast_dispatch_keyset
                                                                   : c10::DispatchKeySet());
  const torch::Tensor attended =
      torch::scaled_dot_product_attention(parts[0].transpose(1, 2), keys, values, /*attn_mask=*/{},
                                          dropout, /*is_causal=*/length > 1, scale);
  return attended.transpose(1, 2).flatten(2).to(input.scalar_type());
}

}  // namespace waypost::trainer
