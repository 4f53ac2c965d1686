#include "trainer/models/language_model.hpp"

#include <algorithm>
#include <cmath>

namespace waypost::trainer {

torch::Tensor Projection::apply(const torch::Tensor& input, bool is_training) const {
  torch::Tensor output = torch::linear(input, is_transposed ? weight.t() : weight, bias);
  if (!down.defined()) return output;
  const torch::Tensor narrow = torch::linear(torch::dropout(input, dropout, is_training), down);
  return output.add(torch::linear(narrow, up), scale);
}

Output LanguageModel::forward(const Tensors& batch) {
  torch::Tensor states = hidden(batch.at("input_ids"), nullptr).flatten(0, 1);
  torch::Tensor labels = batch.at("labels").flatten();
  // The output layer is the costliest, and prompts and padding have no use for it.
  const torch::Tensor places = labels.ne(no_label).nonzero().flatten();
  if (places.numel() < labels.numel()) {
    states = states.index_select(0, places);
    labels = labels.index_select(0, places);
  }
  return {.loss_sum = torch::cross_entropy_loss(logits(states), labels, {}, at::Reduction::Sum),
          .count = places.numel()};
}

torch::Tensor LanguageModel::logits(const torch::Tensor& hidden) const {
  return torch::linear(hidden, head_).to(torch::kFloat);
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
  Projection projection{
      name,
      take(source, name + ".weight",
           is_transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs}),
      has_bias ? take(source, name + ".bias", {outputs}) : torch::Tensor(), is_transposed};
  return projections_.emplace_back(std::make_unique<Projection>(std::move(projection))).get();
}

void LanguageModel::take_head(const WeightSource& source, const torch::Tensor& embedding) {
  head_ = config_.is_tied ? embedding : take(source, "lm_head.weight", embedding.sizes().vec());
}

torch::Tensor LanguageModel::activate(const torch::Tensor& input) const {
  switch (config_.activation) {
    case Activation::gelu:
      return torch::gelu(input);
    case Activation::gelu_tanh:
      return torch::gelu(input, "tanh");
    case Activation::relu:
      return torch::relu(input);
    case Activation::silu:
      break;
  }
  return torch::silu(input);
}

torch::Tensor LanguageModel::attend(const torch::Tensor& queries, torch::Tensor keys,
                                    torch::Tensor values, std::size_t layer,
                                    AttentionMemory* memory) const {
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
  return torch::scaled_dot_product_attention(
             queries, keys, values, /*attn_mask=*/{}, is_training() ? config_.attention_dropout : 0,
             /*is_causal=*/queries.size(2) > 1, config_.attention_scale(layer))
      .transpose(1, 2)
      .flatten(2);
}

}  // namespace waypost::trainer
