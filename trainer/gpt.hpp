#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <torch/torch.h>

#include "trainer/config.hpp"

namespace waypost::trainer {

/// GPT-2's architecture without biases, and with the output tied to the token embedding.
class Gpt : public torch::nn::Module {
 public:
  /// Draws the weights from LibTorch's default generator.
  Gpt(const ModelConfig& config, std::int64_t alphabet_size);

  /// From tokens of shape (rows, length) to logits of shape (rows, length, alphabet size).
  [[nodiscard]] torch::Tensor forward(const torch::Tensor& tokens) const;

 private:
  struct Layer {
    torch::Tensor attention_norm;
    torch::Tensor attention_in;
    torch::Tensor attention_out;
    torch::Tensor mlp_norm;
    torch::Tensor mlp_in;
    torch::Tensor mlp_out;
  };

  torch::Tensor add_matrix(const std::string& name, std::int64_t rows, std::int64_t columns,
                           double deviation);
  torch::Tensor add_norm(const std::string& name);
  [[nodiscard]] torch::Tensor attend(const Layer& layer, const torch::Tensor& input) const;
  [[nodiscard]] torch::Tensor drop(const torch::Tensor& input) const;

  ModelConfig config_;
  torch::Tensor token_embedding_;
  torch::Tensor position_embedding_;
  std::vector<Layer> layers_;
  torch::Tensor final_norm_;
};

}  // namespace waypost::trainer
