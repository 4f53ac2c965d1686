#include "trainer/gpt.hpp"

#include <cmath>

namespace waypost::trainer {
namespace {

constexpr double weight_deviation = 0.02;

torch::Tensor normalize(const torch::Tensor& input, const torch::Tensor& scale) {
  return torch::layer_norm(input, scale.sizes(), scale);
}

}  // namespace

Gpt::Gpt(const ModelConfig& config, std::int64_t alphabet_size)
    : config_(config),
      token_embedding_(
          add_matrix("token_embedding", alphabet_size, config.width, weight_deviation)),
      position_embedding_(
          add_matrix("position_embedding", config.context, config.width, weight_deviation)),
      final_norm_(add_norm("final_norm")) {
  const std::int64_t width = config.width;
  // Each layer adds to the residual stream twice, and the sum should start at the same size.
  const double residual_deviation =
      weight_deviation / std::sqrt(2.0 * static_cast<double>(config.layers));
  for (std::int64_t index = 0; index < config.layers; ++index) {
    const std::string layer = "layer" + std::to_string(index);
    layers_.push_back({add_norm(layer + "_attention_norm"),
                       add_matrix(layer + "_attention_in", 3 * width, width, weight_deviation),
                       add_matrix(layer + "_attention_out", width, width, residual_deviation),
                       add_norm(layer + "_mlp_norm"),
                       add_matrix(layer + "_mlp_in", 4 * width, width, weight_deviation),
                       add_matrix(layer + "_mlp_out", width, 4 * width, residual_deviation)});
  }
}

torch::Tensor Gpt::add_matrix(const std::string& name, std::int64_t rows, std::int64_t columns,
                              double deviation) {
  return register_parameter(name, torch::randn({rows, columns}) * deviation);
}

torch::Tensor Gpt::add_norm(const std::string& name) {
  return register_parameter(name, torch::ones({config_.width}));
}

torch::Tensor Gpt::drop(const torch::Tensor& input) const {
  return torch::dropout(input, config_.dropout, is_training());
}

torch::Tensor Gpt::attend(const Layer& layer, const torch::Tensor& input) const {
  const std::int64_t rows = input.size(0);
  const std::int64_t length = input.size(1);
  const std::vector<torch::Tensor> parts =
      torch::linear(input, layer.attention_in).view({rows, length, 3, config_.heads, -1}).unbind(2);
  const torch::Tensor mixed = torch::scaled_dot_product_attention(
      parts[0].transpose(1, 2), parts[1].transpose(1, 2), parts[2].transpose(1, 2),
      /*attn_mask=*/{}, is_training() ? config_.dropout : 0, /*is_causal=*/true);
  return torch::linear(mixed.transpose(1, 2).reshape({rows, length, config_.width}),
                       layer.attention_out);
}

torch::Tensor Gpt::forward(const torch::Tensor& tokens) const {
  torch::Tensor stream = drop(torch::embedding(token_embedding_, tokens) +
                              position_embedding_.narrow(0, 0, tokens.size(1)));
  for (const Layer& layer : layers_) {
    stream = stream + drop(attend(layer, normalize(stream, layer.attention_norm)));
    const torch::Tensor hidden =
        torch::gelu(torch::linear(normalize(stream, layer.mlp_norm), layer.mlp_in));
    stream = stream + drop(torch::linear(hidden, layer.mlp_out));
  }
  return torch::linear(normalize(stream, final_norm_), token_embedding_);
}

}  // namespace waypost::trainer
